"""`lightning-rl compare`."""

from argparse import SUPPRESS
from itertools import pairwise
from pathlib import Path
from typing import Any

from lightning.pytorch.cli import LightningArgumentParser

from lightning_rl.cli.parsing import option_value
from lightning_rl.cli.play_command import EnvCommand, named_settings
from lightning_rl.experiments.compare.comparison import EPISODES, PAGE, compare_entrants
from lightning_rl.experiments.compare.entrants import find_entrants, shared_env
from lightning_rl.experiments.compare.games import CrossTable
from lightning_rl.experiments.compare.text import summary
from lightning_rl.utils.errors import InputError, RunError


class Compare(EnvCommand):
    """lightning-rl compare POLICY POLICY... --out FOLDER. Plays them on the same episodes, and says which is better.

    Each is a run, a checkpoint, a folder of trials, a rule of yours as module:name, or random. NAME=POLICY names it.
    The env is the one that the runs were evaluated in, unless `--data.*` options say otherwise.
    """

    name = "compare"

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for action in parser._actions:
            if action.dest.startswith(("trainer", "seed_everything")):  # they do nothing here
                action.help = SUPPRESS
        parser.add_argument("--out", type=str | None, help="The folder for the page and the tables.")
        parser.add_argument("--episodes", type=Any, help=f"By default {EPISODES}, or each scenario once.")
        parser.add_argument("--seed", type=int | None, help="The first episode's seed. By default, as for `test`.")


def main(arguments: list[str]) -> None:
    policies, options = _separated(arguments)
    if any(option in ("-h", "--help") or option.partition("=")[0].endswith(".help") for option in options):
        Compare(options, None)
    entrants = find_entrants(policies)
    command = Compare(options, shared_env(entrants, option_value(options, "--data.env"), named_settings(options)))
    config = command.config
    if not config.out:
        raise InputError("Say where to write with --out.")
    comparison = compare_entrants(entrants, command.datamodule, config.out, config.episodes, config.seed)
    lines = comparison.summary() if isinstance(comparison, CrossTable) else summary(comparison)
    print(*lines, f"wrote {Path(config.out, PAGE)}", sep="\n")
    if not isinstance(comparison, CrossTable) and comparison.none_kept_limits:
        raise RunError("No policy kept the cost limits in these episodes.")


def _separated(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The policies, wherever they stand, and the options, each of which takes one value."""
    policies, options = list[str](), list[str]()
    for before, word in pairwise(["", *arguments]):
        is_option = word.startswith("-") or (before.startswith("-") and "=" not in before and not before[1:2].isdigit())
        (options if is_option else policies).append(word)
    return policies, options
