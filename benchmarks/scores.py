"""Scores of shipped configs: each seed's last and best checkpoints, on the same 20 fresh episodes.

    python benchmarks/scores.py ppo/hopper td3/halfcheetah --out runs/scores

It resumes, and skips finished runs. Other options go to `fit`, such as the --data.dataset that an offline config needs.
"""

import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser, report, train
from benchmarks.score_parts.playing import score
from benchmarks.score_parts.published import PUBLISHED
from lightning_rl.configs import shipped_configs
from lightning_rl.runs.folder import read_summary
from lightning_rl.utils.errors import suggest

COLUMNS = ("Config", "At the last step", "Best checkpoint", "Seeds", "Steps", "CPU seconds", "Published")


def cell(values: list[float], unit: str) -> str:
    """The median over seeds, and their range."""
    if not values:
        return "none"
    digits = 0 if max(map(abs, values)) >= 100 else 1
    middle, low, high = (f"{of(values):,.{digits}f}" for of in (statistics.median, min, max))
    return f"{middle}{unit} ({low} to {high})" if len(values) > 1 else f"{middle}{unit}"


def row(config: str, runs: list[Path]) -> str:
    summaries, scores = [read_summary(run) for run in runs], [means for run in runs if (means := score(run))]
    counts_steps = "FourRooms" in (summaries[0]["env"] or "")  # where every success returns 1
    tag, unit = ("test/length", " steps") if counts_steps else ("test/return", "")
    seconds = [summary["cpu_seconds"] for summary in summaries if summary.get("cpu_seconds") is not None]
    cells = [
        f"`{config}`",
        *(cell([means[checkpoint][tag] for means in scores], unit) for checkpoint in ("last", "best")),
        str(len(runs)),
        f"{summaries[0]['budget']:,}",
        f"{statistics.median(seconds):,.0f}" if seconds else "",
        PUBLISHED.get(config, ""),
    ]
    return f"| {' | '.join(cells)} |"


def print_table(runs: dict[str, list[Path]]) -> None:
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for config, seeds in runs.items():
        print(row(config, seeds), flush=True)


def main() -> None:
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("configs", nargs="+", help="names that `lightning-rl configs` lists")
    arguments, options = parser.parse_known_args()
    for config in arguments.configs:
        if config not in shipped_configs():
            parser.error(f"There is no shipped config {config!r}.{suggest(config, shipped_configs())}")
    runs = train(arguments.configs, arguments.out, arguments, options)
    print_table(runs)
    if played := [arguments.out / config for config in arguments.configs if score(runs[config][0])]:
        report(played, arguments.out / "report")


if __name__ == "__main__":
    main()
