"""`lightning-rl trials`."""

from pathlib import Path

from lightning_rl.cli.experiment import checked_method, make_parser, open_runner, parse
from lightning_rl.configs import find_config, shipped_configs
from lightning_rl.experiments.trials.trial import MethodConfig
from lightning_rl.utils.commands import quoted
from lightning_rl.utils.errors import InputError, RunError


def main(arguments: list[str]) -> None:
    parser = make_parser(
        "trials",
        "Train several seeds of one or more configs, each in a process of its own.",
        "--config ppo/cartpole --seeds 0 1 2 --jobs 2 --out runs/ppo",
    )
    add = parser.add_argument
    add("--config", "-c", action="extend", nargs="+", default=[], metavar="NAME", help="each is a method of its own")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4], metavar="N", help="(default: 0 1 2 3 4)")
    options, rest = parse(parser, arguments)
    methods = _methods(options.config, rest)

    from lightning_rl.experiments.trials.ranking import describe_ranking
    from lightning_rl.experiments.trials.trial_set import TrialSet

    trials = TrialSet(methods, options.seeds, options.out)
    with open_runner(options) as runner:
        print(describe_ranking(options.out, trials.run(runner)))
    print(f"Curves and scores: lightning-rl report {quoted(options.out)}")
    if trials.failures:
        raise RunError(f"{len(trials.failures)} of {len(trials.trials)} trials failed. The same command retries them.")


def _methods(configs: list[str], rest: list[str]) -> dict[str, MethodConfig]:
    if len(configs) < 2:
        return {"": checked_method([*(f"--config={config}" for config in configs), *rest])}
    methods = {}
    for name, config in zip(_folder_names(configs), configs, strict=True):
        try:
            methods[name] = checked_method([f"--config={config}", *rest])
        except InputError as error:
            raise InputError(f"With {config}: {error}") from error
    return methods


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
