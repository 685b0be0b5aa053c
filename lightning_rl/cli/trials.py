"""`lightning-rl trials`, and the combinations of its `--vary`, each with a folder name."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from lightning_rl.cli.experiment import checked_method, make_parser, open_runner, parse
from lightning_rl.configs import find_config, shipped_configs
from lightning_rl.experiments.trials.trial import MethodConfig
from lightning_rl.utils.config_files import parse_yaml
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.messages import quoted_path
from lightning_rl.utils.plain_values import left_out, plain

Combination = dict[str, str]  # options of `fit`, and their values as they were typed

LONGEST_NAME = 100  # Windows allows 260 characters for a whole path
NOT_TO_VARY = {
    "seed_everything": "give --seeds",
    "seeds": "give --seeds",
    "config": "give several names to --config",
    **dict.fromkeys(("out", "jobs", "ray", "resume", "ckpt_path"), "it is no setting of a trial"),
}


def main(arguments: list[str]) -> None:
    parser = make_parser(
        "trials",
        "Train several seeds of one or more configs.",
        "--config ppo/cartpole --seeds 0 1 2 --jobs 2 --out runs/ppo",
    )
    add = parser.add_argument
    add("--config", "-c", action="extend", nargs="+", default=[], metavar="NAME", help="each is a method of its own")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4], metavar="N", help="(default: 0 1 2 3 4)")
    add(
        "--vary",
        action="append",
        nargs="*",
        default=[],
        metavar="OPTION VALUE",
        help="an option of fit and its values, as in `--vary model.clip 0.1 0.2`; repeat it for every combination",
    )
    options, rest = parse(parser, _shielded(arguments))
    varied = combinations([[word.strip() for word in words] for words in options.vary], rest)
    methods = _methods(options.config, varied, rest)

    from lightning_rl.experiments.trials.ranking import describe_ranking, require_limits_kept
    from lightning_rl.experiments.trials.scheduling import TrialSet

    trials = TrialSet(methods, options.seeds, options.out)
    with open_runner(options) as runner:
        print(describe_ranking(options.out, rows := trials.run(runner)))
    print(f"Curves and scores: lightning-rl report {quoted_path(options.out)}")
    if trials.failures:
        raise RunError(f"{len(trials.failures)} of {len(trials.trials)} trials failed. The same command retries them.")
    require_limits_kept(rows)


def _shielded(arguments: list[str]) -> list[str]:
    """A leading space keeps argparse from taking -1e-3, or the name in `--vary --model.clip`, for a flag."""
    shielded, flag = list[str](), ""
    for word in arguments:
        if flag == "--vary" and (shielded[-1:] == [flag] or re.match(r"-[\d.]", word)):
            word = f" {word}"
        flag = word if word.startswith("-") else flag
        shielded.append(word)
    return shielded


def _methods(configs: list[str], varied: dict[str, Combination], rest: list[str]) -> dict[str, MethodConfig]:
    """By their folders. Every one is checked before any trains."""
    folders = _config_folders(configs) if len(configs) > 1 else [""]
    methods: dict[str, MethodConfig] = {}
    for index, folder in enumerate(folders):
        config, checked = configs[index : index + 1], dict[str, MethodConfig]()
        for name, combination in varied.items():
            values = [f"{option} {value}" for option, value in combination.items()]
            words = " and ".join([*(config if folder else []), *values])
            try:
                method = checked_method(_arguments(config, combination, rest))
            except InputError as error:
                raise InputError(f"With {words}: {error}" if words else str(error)) from error
            twins = [other for other in checked if checked[other].config == method.config]
            if twins and not left_out(plain(combination)):  # configs do not tell credentials apart
                raise InputError(f"With {words}, the settings are the same as with {twins[0]}.")
            methods["/".join(filter(None, [folder, name]))] = checked[words] = method
    return methods


def _arguments(config: list[str], combination: Combination, rest: list[str]) -> list[str]:
    """A class must be named before its options."""
    words = {option: f"--{option}={value}" for option, value in combination.items()}
    classes = [words.pop(option) for option in ("model", "data") if option in words]
    return [*(f"--config={name}" for name in config), *classes, *rest, *words.values()]


def _config_folders(configs: list[str]) -> list[str]:
    """A shipped config's name, or a file's. Files of one name are told apart by their folders."""
    shipped = {path.resolve(): name for name, path in shipped_configs().items()}
    paths = [find_config(config).resolve() for config in configs]
    stems = [path.stem for path in paths]
    names = [
        shipped.get(path)
        or (path.stem if stems.count(path.stem) == 1 else Path(path.parent.name, path.stem).as_posix())
        for path in paths
    ]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two configs are called {name}, so their trials would share a folder.")
    return names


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
    return dict(zip(_combination_folders(chosen), chosen, strict=True))


def _combination_folders(chosen: list[Combination]) -> list[str]:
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
