"""Fine-tuning on Hopper: an offline policy, and TD3 after 20,000 online steps with and without it and its log.

    python benchmarks/fine_tuning.py hopper-medium-v2-10k.hdf5 --out runs/fine_tuning [fit options]

Scores are D4RL's normalised ones. "Last" is the final checkpoint over 20 episodes that training never saw, and "worst
early" the lowest evaluation in the first half of the run. The options go to the online runs. It resumes.
"""

import argparse
import contextlib
import sys
from pathlib import Path

import pandas as pd
from lightning import Trainer

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.offline import cell
from lightning_rl import EnvData, load
from lightning_rl.cli.main import main as command_line
from lightning_rl.envs.d4rl_scores import normalized_score
from lightning_rl.utils.config_files import dump_yaml

ENV = "lightning_rl/HopperD4RL-v0"
ARMS = {
    "tuned": "Fine-tuned, with the log",
    "tuned_no_log": "Fine-tuned, without the log",
    "new": "New networks, with the log",
    "new_no_log": "New networks, without the log",
}
# Cloning would tie new networks to their own random actions, so they get TD3's usual loss and rate.
FOR_NEW_NETWORKS = {"cloning_penalty": None, "lr": 1e-3, "gamma": 0.99, "normalize_reward": False}


def fit(run: Path, seed: int, *options: str) -> Path:
    words = ["fit", *options, f"--data.env={ENV}", f"--seed_everything={seed}", f"--out={run}", "--ckpt_path=last"]
    with contextlib.redirect_stdout(sys.stderr):
        command_line([*words, "--trainer.enable_progress_bar=false"])
    return run


def start_of(arm: str, offline: Path) -> list[str]:
    checkpoint = offline / "checkpoints/last.ckpt"
    if arm.startswith("tuned"):
        return [f"--init_from={checkpoint}"]
    trained = load(checkpoint)
    shape = {name: trained.stored(name) for name in ("hidden", "critic_hidden")} | {"critic_norm": True}
    return ["--config", dump_yaml({"model": {"init_args": shape | FOR_NEW_NETWORKS}}, one_line=True).strip()]


def last_score(run: Path) -> float:
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    [result] = trainer.test(load(run / "checkpoints/last.ckpt"), EnvData(ENV, eval_episodes=20), verbose=False)
    return normalized_score(ENV, result["test/return"])


def worst_early_score(run: Path) -> float:
    means = pd.read_csv(run / "evaluations.csv").set_index("step")["mean"]
    return normalized_score(ENV, means[means.index <= means.index.max() / 2].min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="where to write; the same command resumes there")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    arguments, options = parser.parse_known_args()
    log, out = f"--data.dataset={arguments.log}", arguments.out
    offline = {
        seed: fit(out / f"offline/seed_{seed}", seed, "--config=rebrac/small_log", log, "--data.eval_episodes=0")
        for seed in arguments.seeds
    }
    print("| Policy | Last | Each seed | Worst early | Each seed |\n|---|---|---|---|---|")
    print(f"| Offline | {cells([last_score(run) for run in offline.values()])} | | |", flush=True)
    for arm in arguments.arms:
        given = [*(() if arm.endswith("no_log") else (log,)), *options]
        runs = [
            fit(out / f"{arm}/seed_{seed}", seed, "--config=td3/fine_tune", *start_of(arm, start), *given)
            for seed, start in offline.items()
        ]
        last, worst = (cells([score(run) for run in runs]) for score in (last_score, worst_early_score))
        print(f"| {ARMS[arm]} | {last} | {worst} |", flush=True)


def cells(scores: list[float]) -> str:
    return f"{cell(scores)} | {', '.join(f'{score:.1f}' for score in scores)}"


if __name__ == "__main__":
    main()
