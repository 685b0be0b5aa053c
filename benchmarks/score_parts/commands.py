"""Calling `trials` and `report`, with their output kept off stdout, where the benchmarks print their tables."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from lightning_rl.cli.main import main


def make_parser(description: str | None, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--out", type=Path, required=True, help="where to write; the same command resumes there")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=list(range(seeds)), help=f"(default: the first {seeds})"
    )
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time (default: 2)")
    return parser


def train(
    configs: Sequence[str], out: Path, arguments: argparse.Namespace, options: Sequence[str]
) -> dict[str, list[Path]]:
    """Each shipped config's finished runs, which lie in `out/<config>`. `options` go to `fit`."""
    folder = out if len(configs) > 1 else out / configs[0]  # `trials` gives a lone config no folder of its own
    seeds = map(str, arguments.seeds)
    _call("trials", "--config", *configs, "--seeds", *seeds, f"--jobs={arguments.jobs}", f"--out={folder}", *options)
    return {config: [out / config / f"seed_{seed}" for seed in arguments.seeds] for config in configs}


def report(folders: Sequence[Path], out: Path) -> None:
    _call("report", *map(str, folders), f"--out={out}")


def _call(*words: str) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        main(list(words))
