"""`lightning-rl trials`."""

import re
from pathlib import Path

from lightning_rl.cli.experiment import checked_method, make_parser, open_runner, parse
from lightning_rl.configs import find_config, shipped_configs
from lightning_rl.experiments.trials.trial import MethodConfig
from lightning_rl.experiments.trials.variations import Combination, combinations
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.messages import quoted_path
from lightning_rl.utils.plain_values import left_out, plain


def main(arguments: list[str]) -> None:
    parser = make_parser(
        "trials",
        "Train several seeds of one or more configs, each in a process of its own.",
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

    from lightning_rl.experiments.trials.ranking import describe_ranking
    from lightning_rl.experiments.trials.trial_set import TrialSet

    trials = TrialSet(methods, options.seeds, options.out)
    with open_runner(options) as runner:
        print(describe_ranking(options.out, trials.run(runner)))
    print(f"Curves and scores: lightning-rl report {quoted_path(options.out)}")
    if trials.failures:
        raise RunError(f"{len(trials.failures)} of {len(trials.trials)} trials failed. The same command retries them.")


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
    folders = _folder_names(configs) if len(configs) > 1 else [""]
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


def _folder_names(configs: list[str]) -> list[str]:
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
