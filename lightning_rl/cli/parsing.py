"""The LightningCLI that the commands which need an agent or its data are built on."""

import logging
import pkgutil
import re
import warnings
from argparse import ArgumentError
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import yaml
from jsonargparse import set_loader
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from lightning_rl.cli.option_help import document_settings
from lightning_rl.cli.parse_errors import explain
from lightning_rl.configs import find_config
from lightning_rl.core.agent import Agent
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.utils.config_files import EXPONENT, dump_yaml, parse_yaml, read_yaml
from lightning_rl.utils.errors import InputError, describe_exception

TRAINER_DEFAULTS = {"max_epochs": -1, "devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}


def as_config(content: dict[str, Any]) -> list[str]:
    """Arguments that set these values. Later arguments override them."""
    return ["--config", dump_yaml(content, one_line=True).strip()]


def option_value(arguments: list[str], name: str) -> str | None:
    """The last value given for an option that decides how the others are read."""
    words = list(_split_assignments(arguments))
    found = [words[index + 1] for index, word in enumerate(words[:-1]) if word == name]
    return found[-1] if found else None


def _split_assignments(arguments: list[str]) -> Iterator[str]:
    for argument in arguments:
        yield from argument.split("=", 1) if argument.startswith("--") else [argument]


def _with_configs_read(arguments: list[str]) -> Iterator[str]:
    """Replace each config's name by its content, so that shipped names work and errors name the file."""
    words = iter(arguments)
    for word in words:
        option, _, value = word.partition("=")
        if option not in ("--config", "-c"):
            yield word
        elif value := value or next(words, ""):
            yield from ["--config", value] if value.startswith("{") else as_config(read_yaml(find_config(value)))
        else:
            raise InputError("--config needs a file, or the name of a shipped config.")


def _plain_number(argument: str) -> str:
    """jsonargparse would read 1e6 as a float, and refuse it for `--trainer.max_steps`."""
    option, equals, value = argument.rpartition("=")
    return f"{option}{equals}{parse_yaml(value)}" if EXPONENT.match(value) else argument


def _checked_class(name: str) -> str:
    """Import a class of the user's here, where an error in their file can be told plainly."""
    if not re.fullmatch(r"[\w.]+[.:]\w+", name) or Path(name).is_file():
        return name
    try:
        pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"Cannot import the model {name}: {describe_exception(error)}") from error
    return name.replace(":", ".")


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ArgumentError(None, message) from ex


class Command(LightningCLI):
    """Parses `--config`, `--model`, `--data` and `--trainer` as LightningCLI does, and builds them without running."""

    name: ClassVar[str]
    takes_model: ClassVar[bool] = True

    def __init__(self, arguments: list[str]) -> None:
        allow_local_imports()
        set_loader("yaml", parse_yaml, exceptions=(yaml.YAMLError,))
        logging.getLogger("lightning.pytorch").setLevel("WARNING")  # its notes on hardware and epochs bury ours
        logging.getLogger("lightning.fabric").setLevel("WARNING")
        warnings.filterwarnings("ignore", "LightningCLI's args parameter")
        if any(argument.endswith(".help") or ".help=" in argument for argument in arguments):
            document_settings()
        self.arguments = list(_with_configs_read([_plain_number(argument) for argument in arguments]))
        self.arguments = [
            _checked_class(word) if before == "--model" else word for before, word in pairwise(["", *self.arguments])
        ]
        try:
            super().__init__(
                Agent,
                RunData,
                save_config_callback=None,
                trainer_defaults=TRAINER_DEFAULTS,
                seed_everything_default=0,
                parser_kwargs={"prog": f"lightning-rl {self.name}", "description": self.__doc__, "allow_abbrev": False},
                parser_class=_Parser,
                args=self.arguments,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except (ArgumentError, MisconfigurationException, ValueError) as error:
            raise explain(error, self.arguments, [action.dest for action in self.parser._actions]) from error

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        if self.takes_model:
            parser.add_subclass_arguments(Agent, "model", fail_untyped=False, required=False)
        parser.add_subclass_arguments(
            RunData, "data", fail_untyped=False, default={"class_path": "lightning_rl.EnvData"}
        )
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{name}": value for name, value in self.trainer_defaults.items()})

    def _set_seed(self) -> None:
        seed = self.config.seed_everything
        if not 0 <= seed < 2**32:
            raise InputError(f"seed_everything cannot be {seed}: it should lie between 0 and {2**32 - 1}.")
        super()._set_seed()
