"""Each seed's last policy on fresh episodes, for the configs with masks or memory. It resumes, and skips what is done.

    python benchmarks/masks_and_memory.py --out runs/masks-and-memory

With --control it trains the same configs with their masks or their memory off. Other options go to `fit`.
"""

import contextlib
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser
from lightning_rl import EnvData
from lightning_rl.cli.main import main as command
from lightning_rl.experiments.policies import play_episodes, saved_env
from lightning_rl.runs.folder import RunPaths

NO_MASKS, NO_MEMORY = ("--data.action_masks=false",), ("--model.recurrent=null", "--model.recurrent_steps=32")
NO_WINDOWS = (*NO_MEMORY, "--model.recurrent_burn_in=8")
CONTROLS = {
    **dict.fromkeys(("ppo/taxi", "dqn/taxi"), NO_MASKS),
    **dict.fromkeys(("ppo/cartpole_memory", "ppo/pendulum_memory", "ppo/repeat_previous"), NO_MEMORY),
    **dict.fromkeys(("dqn/cartpole_memory", "sac/pendulum_memory"), NO_WINDOWS),
}
EPISODES, FIRST_SEED = 50, 10**6


def last_score(config: str, seed: int, run: Path, options: list[str]) -> float:
    with contextlib.redirect_stdout(sys.stderr):
        command(["fit", "--config", config, f"--seed_everything={seed}", f"--out={run}", "--ckpt_path=last", *options])
    last = RunPaths(run).last
    episodes = play_episodes(last, EnvData(**saved_env(last)["init_args"]), EPISODES, FIRST_SEED)
    return statistics.mean(episode.total_reward for episode in episodes)


def main() -> None:
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("--configs", nargs="+", choices=CONTROLS, default=list(CONTROLS))
    parser.add_argument("--control", action="store_true", help="turn the masks or the memory off")
    arguments, options = parser.parse_known_args()
    print("| Config | Median | Each seed |\n|---|---|---|")
    for config in arguments.configs:
        folder = arguments.out / (config + "_control" * arguments.control)
        chosen = [*options, *CONTROLS[config] * arguments.control]
        scores = [last_score(config, seed, folder / f"seed_{seed}", chosen) for seed in arguments.seeds]
        each = ", ".join(f"{score:.2f}" for score in scores)
        print(f"| `{config}` | {statistics.median(scores):.2f} | {each} |", flush=True)


if __name__ == "__main__":
    main()
