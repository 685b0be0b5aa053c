"""The CPU time of a DeepMind Control step and of a small frame, beside dm_control's own.

python -m benchmarks.control_speed
"""

import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from lightning_rl import EnvData
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.spaces.observations import Observations

TURNS, SIDE = 5, 32


def microseconds(calls: dict[str, Callable[[], object]], count: int) -> str:
    """The median of turns that alternate, so that a busy machine slows every call alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(TURNS):
        for name, call in calls.items():
            started = time.process_time()
            for _ in range(count):
                call()
            seconds[name].append(time.process_time() - started)
    return ", ".join(f"{name} {1e6 * np.median(each) / count:,.0f} µs" for name, each in seconds.items())


def time_steps(task: str) -> str:
    data = EnvData(f"dm_control/{task}-v0")
    observed, acted = data.spaces()
    check = ObservationCheck(Observations(observed), task)
    with closing(data.training_envs.open(check)) as ours, closing(data.recipe.make()) as env:
        ours.start(0)
        ours.check()
        env.reset(seed=0)
        actions = np.random.default_rng(0).uniform(-1, 1, (1000, 1, *acted.shape))
        bare, first, second = env.unwrapped._env, iter(actions), iter(actions)
        calls = {"dm_control": lambda: bare.step(next(first)[0]), "ours": lambda: ours.step(next(second))}
        return microseconds(calls, 999 // TURNS)


def time_frames() -> str:
    size = {"render_kwargs": {"height": SIDE, "width": SIDE}}
    recipes = (EnvRecipe("dm_control/reacher-easy-v0", size | {"plain_frames": plain}) for plain in (False, True))
    usual, plain = (recipe.make(render=True) for recipe in recipes)
    for env in (usual, plain):
        env.reset(seed=0)
    calls = {"dm_control": lambda: usual.unwrapped.physics.render(SIDE, SIDE, 0), "ours": usual.render}
    return microseconds(calls | {"plain_frames": plain.render}, 10)


def main() -> None:
    for task in ("cheetah-run", "walker-run"):
        print(f"A step of {task}: {time_steps(task)}")
    print(f"A frame of reacher-easy: {time_frames()}")


if __name__ == "__main__":
    main()
