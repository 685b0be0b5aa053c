"""The LightningCLI that the commands which need an agent or its data are built on."""

import logging
import warnings
from argparse import ArgumentError
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, ClassVar, NoReturn

import yaml
from jsonargparse import Namespace, _loaders_dumpers, set_loader
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from lightning_rl.cli.option_help import document_settings
from lightning_rl.cli.parse_errors import STRUCTURE_MARKS, explain, takes_classes, with_classes_imported
from lightning_rl.configs import find_config
from lightning_rl.core.agent import Agent
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.utils.config_files import (
    EXPONENT,
    ConfigLoader,
    dump_yaml,
    parse_config,
    parse_yaml,
    read_yaml,
)
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.paths import as_path, is_remote

TRAINER_DEFAULTS = {"max_epochs": -1, "devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
CONFIG_OPTIONS = ("--config", "-c")
# A name such as 3e-4 or [old] is neither a number nor a list here.
PATH_OPTIONS = ["out", "resume", "ckpt_path", "init_from", "gif", "policy", "trace"]
PATH_OPTIONS += ["data.dataset", "trainer.default_root_dir"]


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


def _prepared(arguments: list[str]) -> Iterator[str]:
    """The arguments, with each value spelled so that jsonargparse reads what was meant."""
    for before, word in pairwise(["", *arguments]):
        option, equals, value = word.partition("=")
        if word.startswith("--") or option == "-c":
            yield f"{option}={_prepared_value(option, value)}" if equals else word
        else:
            yield _prepared_value(before, word) if before.startswith("-") and "=" not in before else word
    if arguments and arguments[-1] in CONFIG_OPTIONS:
        _read_config("")


def _prepared_value(option: str, text: str) -> str:
    name = option.removeprefix("--")
    if option in CONFIG_OPTIONS:
        return as_config(with_classes_imported(_read_config(text)))[1]
    if name in PATH_OPTIONS:
        return text
    if EXPONENT.match(text):  # jsonargparse would read 1e6 as a float, and refuse it for `--trainer.max_steps`
        return str(parse_yaml(text))
    if takes_classes(name) or name.startswith("data."):
        with suppress(yaml.YAMLError):  # then it is passed on as text
            value = parse_yaml(text, name)  # jsonargparse would not tell the loader which option it reads
            if text.startswith(STRUCTURE_MARKS) and isinstance(value, list | dict):
                return dump_yaml(with_classes_imported(value, name), one_line=True).strip()
    return str(with_classes_imported(text, name))


def _read_config(text: str) -> dict[str, Any]:
    """Read here, so that shipped names work and errors name the file."""
    if not text:
        raise InputError("--config needs a file, or the name of a shipped config.")
    if text.startswith("{"):
        return parse_config(text, "the value of --config")
    return read_yaml(as_path(text) if is_remote(text) else find_config(text))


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
        # Options typed as int or float bypass that loader, and would read 1:30 as 90.
        _loaders_dumpers.yaml_default_loader = ConfigLoader  # type: ignore[assignment]
        logging.getLogger("lightning.pytorch").setLevel("WARNING")  # its notes on hardware and epochs bury ours
        logging.getLogger("lightning.fabric").setLevel("WARNING")
        warnings.filterwarnings("ignore", "LightningCLI's args parameter")
        if any(argument.endswith(".help") or ".help=" in argument for argument in arguments):
            document_settings()
        self.arguments = list(_prepared(arguments))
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
        except ImportError as error:  # such as a logger's package, or that of a remote store
            raise InputError(str(error)) from error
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

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        super().parse_arguments(parser, args)
        if not isinstance(trainer := self.config.trainer, Namespace):  # a config can put anything there
            raise InputError(f"`trainer` must hold keys and values, such as `max_steps: 10`, not {trainer!r}.")
        as_path(trainer.default_root_dir or "")  # refuses a store whose package is missing

    def _set_seed(self) -> None:
        seed = self.config.seed_everything
        if seed is None or not 0 <= seed < 2**32:
            raise InputError(f"seed_everything cannot be {seed}: it should lie between 0 and {2**32 - 1}.")
        super()._set_seed()
