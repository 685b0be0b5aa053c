"""What TSRL's score depends on: eleven factors, varied together in twelve trials on each file. It resumes.

    python benchmarks/tsrl_ablation.py FILE.hdf5 ... --out runs/tsrl_ablation [--seeds 0 1] [--steps 2000 8000]

Files are named as for offline.py. A score is the final policy's over 10 episodes, on D4RL's normalised scale.
"""

import argparse
import logging
import sys
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Trainer, seed_everything

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.offline import env_of, task_of
from benchmarks.tsrl_parts.authors import AuthorsTSRL, log_with_jumps
from benchmarks.tsrl_parts.design import CHANGED, effects
from lightning_rl import TDM, TSRL, OfflineData
from lightning_rl.configs import find_config
from lightning_rl.utils.config_files import read_yaml

# The plain and the changed value. Dropout stays above 0, so that `lasting_dropout` always has an effect.
FACTORS: dict[str, tuple[Any, Any]] = {
    "steps": (2000, 8000),
    "tdm_steps": (1000, 3000),
    "tau": (0.005, 0.05),
    "dropout": (0.1, 0.02),
    "policy_delay": (2, 1),
    "symmetry_weight": (100, 10),
    "alpha": (2.5, 0),
    "drop_terminals": (False, True),
    "jumps": (False, True),
    "batch_augmentation": (False, True),
    "lasting_dropout": (False, True),
}
BUDGETS = ("steps", "tdm_steps")
BATCH_SIZE = 128


def quiet_trainer() -> Trainer:
    off: dict[str, Any] = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return Trainer(accelerator="cpu", enable_model_summary=False, **off)


def first_stage(file: Path, folder: Path, seed: int, steps: int, *, jumps: bool) -> Path:
    """Trials with the same first stage share its model."""
    path = folder / f"tdm_{steps}{'_jumps' if jumps else ''}.ckpt"
    if not path.exists():
        seed_everything(seed, verbose=False)
        shape = {"hidden": TSRL.tdm_hidden, "dynamics_hidden": TSRL.tdm_dynamics_hidden}
        model = TDM(**shape, batch_size=TSRL.tdm_batch_size, lr=TSRL.tdm_lr, warmup_steps=steps // 10, compile=False)
        quiet_trainer().fit(model, OfflineData(log_with_jumps(file) if jumps else file, steps, env=env_of(file)))
        model.save(path)
    return path


def score(file: Path, out: Path, seed: int, trial: int, factors: dict[str, Any]) -> float:
    folder = out / file.stem / f"seed_{seed}"
    result = folder / f"trial_{trial}.txt"
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        chosen = {name: values[int(on)] for (name, values), on in zip(factors.items(), CHANGED[trial], strict=True)}
        model = first_stage(file, folder, seed, chosen.pop("tdm_steps"), jumps=chosen.pop("jumps"))
        data = OfflineData(file, chosen.pop("steps"), env=env_of(file), eval_episodes=0)
        shipped = read_yaml(find_config(f"tsrl/{task_of(file)}"))["model"]["init_args"]
        settings = {name: value for name, value in shipped.items() if not name.startswith("tdm_")} | chosen
        seed_everything(seed * len(CHANGED) + trial, verbose=False)
        agent = AuthorsTSRL(**settings, tdm=model, batch_size=BATCH_SIZE, compile=False)
        quiet_trainer().fit(agent, data)
        [tested] = quiet_trainer().test(agent, OfflineData(env=env_of(file), eval_episodes=10), verbose=False)
        result.write_text(str(tested["test/normalized_score"]))
    return float(result.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True, help="where to write; the same command resumes there")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    for name in BUDGETS:
        parser.add_argument(f"--{name}", type=int, nargs=2, default=FACTORS[name], metavar=("FROM", "TO"))
    arguments = parser.parse_args()
    factors = FACTORS | {name: getattr(arguments, name) for name in BUDGETS}
    out = arguments.out / "_".join(str(steps) for name in BUDGETS for steps in factors[name])
    repeats = [(file, seed) for file in arguments.files for seed in arguments.seeds]
    if len(repeats) < 2:
        parser.error("an interval needs two files, or two seeds")
    logging.disable(logging.INFO)
    trials = range(len(CHANGED))
    scores = np.array([[score(file, out, seed, trial, factors) for trial in trials] for file, seed in repeats])
    for (file, seed), row in zip(repeats, scores, strict=True):
        print(f"{file.stem}, seed {seed}: {', '.join(f'{each:.1f}' for each in row)}")
    sizes, margin = effects(scores)
    print(f"\n| Factor | From | To | Mean score | Effect, ± {margin:.1f} |\n|---|---|---|---|---|")
    for (name, (plain, changed)), size in zip(factors.items(), sizes, strict=True):
        means = f"{scores.mean() - size / 2:.1f} to {scores.mean() + size / 2:.1f}"
        print(f"| {name} | {plain} | {changed} | {means} | {size:+.1f} |")


if __name__ == "__main__":
    main()
