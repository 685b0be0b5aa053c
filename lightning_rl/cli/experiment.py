"""What `trials` and `tune` share: their options, and having `fit` judge all the others."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lightning_rl.cli.main import main
from lightning_rl.experiments.runners.processes import LocalRunner, start_server
from lightning_rl.experiments.trials.trial import MethodConfig
from lightning_rl.utils.errors import InputError, import_extra
from lightning_rl.utils.files import lock_folder
from lightning_rl.utils.messages import log
from lightning_rl.utils.opening import TRUST, is_trusting

if TYPE_CHECKING:
    from lightning_rl.experiments.trials.scheduling import Runner

NOT_FOR_TRIALS = {
    "--seed_everything": "give --seeds",
    "--resume": "the same command resumes by itself",
    "--ckpt_path": "the same command resumes by itself, and --init_from starts from a checkpoint",
}


def make_parser(name: str, description: str, example: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"lightning-rl {name}",
        description=f"{description} Any other option goes to `fit`, and overrides the config.",
        epilog=f"Example: lightning-rl {name} {example}",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FOLDER", help="where to write; the same command resumes there")
    add("--jobs", type=positive, metavar="N", help="processes at a time (default: one for each core)")
    add("--stack", type=positive, default=1, metavar="N", help="train up to N trials in a process, as one model")
    add("--ray", metavar="ADDRESS", help="run on this Ray cluster; `local` starts one")
    return parser


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The command's own options, and those for `fit`."""
    options, rest = parser.parse_known_args(arguments)
    for option in (argument.partition("=")[0] for argument in rest):
        if option in NOT_FOR_TRIALS:
            raise InputError(f"{option} is an option of fit alone. Here, {NOT_FOR_TRIALS[option]}.")
    for seed in options.seeds:
        if not 0 <= seed < 2**32:
            raise InputError(f"A seed cannot be {seed}: it should lie between 0 and {2**32 - 1}.")
        if options.seeds.count(seed) > 1:
            raise InputError(f"The seed {seed} is given twice.")
    if options.ray is None:
        start_server()
    else:
        import_extra("ray", "ray", "--ray")
    return options, rest


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it should be at least 1")
    return int(text)


def checked_method(arguments: list[str], *, build: bool = True) -> MethodConfig:
    """Let `fit` find whatever is wrong before any trial starts. Without `build` it makes no env and reads no data."""
    # Imported late, so that --help does not wait for torch.
    from lightning_rl.cli.fit import Fit
    from lightning_rl.utils.plain_values import plain

    with tempfile.TemporaryDirectory() as nowhere:
        fit = Fit([*(word for word in arguments if word != TRUST), f"--out={nowhere}"])
        if fit.config.resume or fit.config.ckpt_path:
            raise InputError("The config of a trial cannot set resume or ckpt_path.")
        if fit.trainer.world_size > 1:
            raise InputError("Each trial runs on one device. Use --jobs to run several at a time.")
        if build:
            fit.check()
    config = {"model": fit.model.config_entry(), "data": fit.datamodule.config_entry()}
    defaults = {"model": fit.model.earlier_settings(), "data": fit.datamodule.earlier_settings()}
    accepted = [*fit.arguments[:-1], *[TRUST] * is_trusting()]
    written = {name: fit.datamodule.as_written(name) for name in ("env_kwargs", "eval_scenarios")}
    automatic = frozenset(fit.model.automatic_settings)
    return MethodConfig(accepted, config | plain(fit.recorded_options()), defaults, written, automatic)


@contextmanager
def open_runner(options: argparse.Namespace) -> Iterator["Runner"]:
    """Also keeps other commands out of the folder."""
    lock = lock_folder(options.out)
    try:
        if options.ray is None and options.stack == 1:
            yield LocalRunner(main, options.jobs)
        elif options.ray is None:
            from lightning_rl.experiments.runners.stacks import stack_runner

            with stack_runner(main, options.jobs, options.stack) as stacks:
                yield stacks
        else:
            if options.stack > 1:
                log.warning("The trials are not stacked, because each Ray worker takes one.")
            from lightning_rl.experiments.runners.ray_cluster import ray_runner

            with ray_runner(main, options.ray, options.jobs) as runner:
                yield runner
    finally:
        lock.release()
