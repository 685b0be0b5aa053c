"""Whether `--data.dataset` is all the data, or a log to mix into online learning. The algorithm decides."""

from itertools import pairwise

from lightning_rl.cli.config_option import class_in
from lightning_rl.cli.parsing import CONFIG_OPTIONS, _split_assignments, option_value, prepared
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.training.starting import learns_offline
from lightning_rl.utils.config_files import parse_yaml

MODEL_OPTIONS = ("--model", "--model.class_path")


def implied_data(arguments: list[str]) -> list[str]:
    """The option that names the DataModule, where the user gave a dataset and left that out."""
    if not option_value(arguments, "--data.dataset") or option_value(arguments, "--data"):
        return []
    allow_local_imports()
    chosen = None
    for option, value in pairwise(_split_assignments(list(prepared(arguments)))):
        if option in CONFIG_OPTIONS:
            chosen = class_in(parse_yaml(value).get("model")) or chosen
        elif option in MODEL_OPTIONS:
            chosen = class_in(parse_yaml(value) if value.startswith("{") else value) or chosen
    return [] if chosen is not None and not learns_offline(chosen) else ["--data", "OfflineData"]
