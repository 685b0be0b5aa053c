"""Each library as a new user calls it. A function trains, and returns the last policy, greedy, for batches."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.defaults.task import Task

Policy = Callable[[Any], Any]


def ours(algorithm: str, task: Task, steps: int, seed: int, settings: dict[str, Any]) -> Policy:
    from lightning import Trainer, seed_everything

    import lightning_rl

    seed_everything(seed, verbose=False)
    agent = getattr(lightning_rl, algorithm)(**settings)
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    with TemporaryDirectory() as folder:
        trainer = Trainer(accelerator="cpu", default_root_dir=folder, **quiet)
        trainer.fit(agent, lightning_rl.EnvData(task.make, steps=steps, eval_episodes=0))
    return agent.policy()


def sb3(algorithm: str, task: Task, steps: int, seed: int, settings: dict[str, Any]) -> Policy:
    import stable_baselines3

    model = getattr(stable_baselines3, algorithm)("MlpPolicy", task.make(), seed=seed, device="cpu", **settings)
    model.learn(steps).env.close()
    return lambda obs: model.predict(obs, deterministic=True)[0]


LIBRARIES = {"ours": ours, "sb3": sb3}
