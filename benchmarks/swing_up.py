"""Which settings decide whether PPO learns the swing-up? It varies `ppo/swingup` on a NumPy imitation of mjlab's task.

python benchmarks/swing_up.py --seeds 10
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from lightning import Trainer, seed_everything

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.swing_up_parts.imitation import SwingUp
from lightning_rl import PPO, EnvData
from lightning_rl.callbacks import DevicePlacement
from lightning_rl.configs import find_config
from lightning_rl.utils.config_files import read_yaml

CHANGES: list[dict[str, Any]] = [
    {},
    {"adaptive_kl": None},
    {"normalize_reward": False},
    {"normalize_obs": True},
    {"normalize_obs": True, "steady_scaling": False},
]


def last_return(change: dict[str, Any], seed: int) -> float:
    config = read_yaml(find_config("ppo/swingup"))
    imitated = {"env": SwingUp, "vectorized": True, "env_kwargs": {"staggered": True}, "eval_env_kwargs": {}}
    seed_everything(seed, verbose=False)
    agent = PPO(**config["model"]["init_args"] | change)
    quiet: dict[str, Any] = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = Trainer(accelerator="cpu", callbacks=[DevicePlacement(1)], enable_model_summary=False, **quiet)
    trainer.fit(agent, EnvData(**config["data"] | imitated))
    return agent.progress.evaluations[-1].mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print("| Change | Returns |\n|---|---|")
    for change in CHANGES:
        print(f"| {change or 'None'} | {', '.join(f'{last_return(change, seed):.1f}' for seed in seeds)} |", flush=True)


if __name__ == "__main__":
    main()
