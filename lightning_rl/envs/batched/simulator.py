"""One env, with the few calls that collection and evaluation make on it."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from lightning_rl.envs.making import Env, time_limits
from lightning_rl.utils.errors import InputError


class Start(NamedTuple):
    """What decides how an episode begins, so that a resumed run can begin it again."""

    seed: int | None  # given to `reset`; None goes on with the env's random state
    random_state: dict[str, Any] | None  # set before `reset`; None leaves it
    run_seed: int
    run_episodes: int


class Simulator(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, index: int, info_keys: tuple[str, ...]) -> None:
        super().__init__(env)
        self.index, self.info_keys = index, info_keys
        self._step = env.step
        self._follow_run = getattr(env.unwrapped, "follow_run", None)

    def begin(self, start: Start) -> tuple[Any, Start]:
        """Reset. Returns the observation, and a start that would repeat it."""
        if self._follow_run:
            self._follow_run(seed=start.run_seed, episodes=start.run_episodes)
        if start.random_state is not None:
            self.env.np_random.bit_generator.state = start.random_state
        elif start.seed is None and isinstance(self.env.np_random, np.random.Generator):
            start = start._replace(random_state=dict(self.env.np_random.bit_generator.state))
        obs, _ = self.env.reset(seed=start.seed)
        return obs, start

    def advance(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, float] | None]:
        """Step. The last item is None until the episode ends, and then holds the chosen numbers from `info`."""
        # A copy, because some envs scale it in place, and the original is kept for replay.
        obs, reward, terminated, truncated, info = self._step(
            action.copy() if isinstance(action, np.ndarray) else action
        )
        number = float(reward) if isinstance(reward, float | int) else float(np.asarray(reward).item())
        if not (terminated or truncated):
            return obs, number, False, False, None
        facts = {key: _number(key, info[key]) for key in self.info_keys if key in info}
        return obs, number, bool(terminated), bool(truncated), facts

    def frame(self, _: None) -> Any:
        return self.env.render()

    def has_time_limit(self, _: None) -> bool:
        return bool(time_limits(self.env))


def _number(key: str, value: Any) -> float:
    try:
        return float(np.mean(value))
    except (TypeError, ValueError) as error:
        raise InputError(f"info[{key!r}] is {value!r}, which is not a number, so it cannot be logged") from error
