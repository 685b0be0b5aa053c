"""The combinations of `trials --vary`, and a folder name for each."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

import yaml

from lightning_rl.utils.config_files import parse_yaml
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import plain

Combination = dict[str, str]  # options of `fit`, and their values as they were typed

LONGEST_NAME = 100  # Windows allows 260 characters for a whole path
NOT_TO_VARY = {
    "seed_everything": "give --seeds",
    "seeds": "give --seeds",
    "config": "give several names to --config",
    **dict.fromkeys(("out", "jobs", "ray", "resume", "ckpt_path"), "it is no setting of a trial"),
}


def option_name(word: str) -> str:
    """One spelling for `--model.init_args.clip=0.1` and `model.clip`."""
    parts = word.partition("=")[0].strip("- ").split(".")
    return ".".join(part for part in parts if part not in ("init_args", "class_path"))


def combinations(variations: Sequence[Sequence[str]], fixed: Sequence[str]) -> dict[str, Combination]:
    """By folder name. Each variation is an option followed by its values, and `fixed` holds the other arguments."""
    values: dict[str, Sequence[str]] = {}
    for words in variations:
        if len(words) < 2 or "=" in words[0]:
            raise InputError("--vary takes an option and then its values, apart by spaces: --vary model.clip 0.1 0.2")
        option = option_name(words[0])
        if option in NOT_TO_VARY:
            raise InputError(f"{option} cannot be varied: {NOT_TO_VARY[option]}.")
        if option in values:
            raise InputError(f"{option} is varied twice. Put all its values after one --vary.")
        if option in (option_name(word) for word in fixed if word.startswith("--")):
            raise InputError(f"{option} is both varied and fixed. Leave out --{option}.")
        if repeated := [value for value, count in Counter(words[1:]).items() if count > 1]:
            raise InputError(f"--vary {option} has the value {repeated[0]} twice.")
        values[option] = words[1:]
    # Sorted, so that a folder does not depend on the order of the flags, and a class comes before its options.
    options = sorted(values)
    chosen = [dict(zip(options, each, strict=True)) for each in product(*(values[option] for option in options))]
    return dict(zip(_folder_names(chosen), chosen, strict=True))


def _folder_names(chosen: list[Combination]) -> list[str]:
    """Names that any file system accepts, and that differ even where case is ignored."""
    spelled = [
        ",".join(f"{option}={_spell(plain(_read(value), option))}" for option, value in each.items()) for each in chosen
    ]
    names = [re.sub(r"[^A-Za-z0-9=,.+-]+|\.+$", "_", text) for text in spelled]
    counts = Counter(name.lower() for name in names)
    return [
        name
        if counts[name.lower()] == 1 and len(name) <= LONGEST_NAME and text.isascii()
        else f"{name[: LONGEST_NAME - 9]}_{hashlib.sha256(ascii(each).encode()).hexdigest()[:8]}"
        for name, text, each in zip(names, spelled, chosen, strict=True)
    ]


def _read(text: str) -> Any:
    """So that 1e-3 and 0.001 share a folder."""
    try:
        return parse_yaml(text)
    except yaml.YAMLError:
        return text


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_spell, value)) or "empty"
    if isinstance(value, dict):
        return "+".join(f"{key}-{_spell(item)}" for key, item in value.items()) or "empty"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).replace(":", ".")
