"""Do the defaults learn with any number of envs? Each run stops at its goal, its budget or five CPU minutes.

python benchmarks/env_counts.py
python benchmarks/env_counts.py --algorithms PQN DQN --envs 4096
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer, seed_everything

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import lightning_rl
from examples.torch_pendulum import TorchPendulum
from lightning_rl.callbacks import DevicePlacement, StopOnReward
from lightning_rl.callbacks.run_folder import cpu_seconds

# By the kind of action: a batched env, and the evaluation return to reach there.
TASKS: dict[str, tuple[Any, float]] = {"Box": (TorchPendulum, -250), "Discrete": ("CartPole-v1", 475)}


class Deadline(Callback):
    def __init__(self, seconds: float) -> None:
        self.end = cpu_seconds() + seconds

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.should_stop |= cpu_seconds() > self.end


def measure(agent: lightning_rl.Agent, envs: int, seed: int, seconds: float) -> str:
    env, goal = TASKS[agent.action_spaces[0]]
    seed_everything(seed, verbose=False)
    callbacks = [DevicePlacement(1), StopOnReward(goal, by="evaluation"), Deadline(seconds)]
    quiet: dict[str, Any] = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer, began = Trainer(accelerator="cpu", callbacks=callbacks, enable_model_summary=False, **quiet), cpu_seconds()
    trainer.fit(agent, lightning_rl.EnvData(env, vectorized=True, num_envs=envs))
    returns = " ".join(f"{each.mean:.0f}" for each in agent.progress.evaluations)
    cells = (type(agent).__name__, envs, agent.run.status == "solved", agent.progress.steps, cpu_seconds() - began)
    return "| {} | {:,} | {} | {:,} | {:.0f} | ".format(*cells) + f"{returns} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--algorithms", nargs="+", default=["PPO", "SAC"], choices=lightning_rl.ALGORITHMS)
    parser.add_argument("--envs", nargs="+", type=int, default=[1, 64, 4096])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=300, help="of CPU time for each run")
    options = parser.parse_args()
    print("| Algorithm | Envs | Reached | Steps | CPU seconds | Evaluations |\n|---|---|---|---|---|---|")
    for name in options.algorithms:
        for envs in options.envs:
            print(measure(getattr(lightning_rl, name)(), envs, options.seed, options.seconds), flush=True)


if __name__ == "__main__":
    main()
