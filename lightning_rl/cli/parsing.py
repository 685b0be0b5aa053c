"""The LightningCLI that the commands which need an agent or its data are built on."""

import ast
import inspect
import logging
import re
import textwrap
import warnings
from argparse import ArgumentError
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, NoReturn

import yaml
from jsonargparse import Namespace, _loaders_dumpers, set_loader
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from lightning_rl import exports
from lightning_rl.agent.agent import Agent
from lightning_rl.agent.parts.part import Part
from lightning_rl.cli.config_option import read_config, require_whole
from lightning_rl.cli.parse_errors import STRUCTURE_MARKS, explain, takes_classes, with_classes_imported
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.runs.config import settings_in
from lightning_rl.utils.config_files import DEEPEST_NESTING, EXPONENT, ConfigLoader, dump_yaml, parse_yaml, reading
from lightning_rl.utils.credentials import scrubbed
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.opening import TRUST_HELP
from lightning_rl.utils.other_names import suggest_setting
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.plain_values import expanded, plain, refilled
from lightning_rl.utils.settings import Configurable

TRAINER_DEFAULTS = {"max_epochs": -1, "devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
# Only an env's arguments nest further. Elsewhere a longer path names a class's setting, which the parser reads.
KEY_OPTION = re.compile(
    r"--(model|data)\.(?:init_args\.)?(?!init_args\.|help\.)(\w+)\.((?<=env_kwargs\.)[\w-]+(?:\.[\w-]+)+|[\w-]+)"
)
CONFIG_OPTIONS = ("--config", "-c")
# A name such as 3e-4 or [old] is neither a number nor a list here.
PATH_OPTIONS = ["out", "resume", "ckpt_path", "init_from", "gif", "policy", "trace"]
PATH_OPTIONS += ["data.dataset", "trainer.default_root_dir"]


def as_config(content: dict[str, Any]) -> list[str]:
    """Arguments that set these values. Later arguments override them."""
    return ["--config", dump_yaml(content, one_line=True).strip()]


def option_value(arguments: list[str], name: str) -> str | None:
    """The last value given for an option that decides how the others are read."""
    return dict(pairwise(split_assignments(arguments))).get(name)


def split_assignments(arguments: list[str]) -> Iterator[str]:
    for argument in arguments:
        yield from argument.split("=", 1) if argument.startswith("--") else [argument]


def prepared(arguments: list[str]) -> Iterator[str]:
    """The arguments, with each value spelled so that jsonargparse reads what was meant."""
    for before, word in pairwise(["", *arguments]):
        option, equals, value = word.partition("=")
        if word.startswith("--") or option == "-c":
            yield f"{option}={_prepared_value(option, value)}" if equals else word
        else:
            yield _prepared_value(before, word) if before.startswith("-") and "=" not in before else word
    if arguments and arguments[-1] in CONFIG_OPTIONS:
        read_config("")


def _prepared_value(option: str, text: str) -> str:
    name = option.removeprefix("--")
    if name.count(".") > DEEPEST_NESTING:
        raise InputError(f"There is no option {name:.40}...: it is nested more than {DEEPEST_NESTING} deep.")
    if option in CONFIG_OPTIONS:
        return as_config(read_config(text))[1]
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


def _without_keys(arguments: list[str]) -> tuple[list[str], dict[tuple[str, ...], Any]]:
    """Takes out options such as `--data.env_kwargs.size 3`. The parser sets a dict only as a whole."""
    others, keys, words = [], {}, iter(arguments)
    for word in words:
        option, equals, text = word.partition("=")
        if found := KEY_OPTION.fullmatch(option):
            with reading(f"the value of {option}"):
                keys[found.groups()] = parse_yaml(text if equals else next(words, ""), option[2:])
        else:
            others.append(word)
    return others, keys


def _with_key(entries: Any, path: str, value: Any, name: str) -> dict[str, Any]:
    if not isinstance(entries, dict | None):
        raise InputError(f"{name} is {entries}, which has no keys. Give it as a whole.")
    entries = entries or {}
    key, _, rest = (path, "", "") if path in entries else path.partition(".")  # a simulator's keys may have dots
    return entries | {key: _with_key(entries.get(key), rest, value, f"{name}.{key}") if rest else value}


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise ArgumentError(None, message) from ex

    def dump(self, *args: Any, **kwargs: Any) -> str:
        text: str = super().dump(*args, **kwargs)
        config = parse_yaml(text) if hasattr(self, "print_config") else None  # while `--print_config` is answered
        return text if plain(config) == config else dump_yaml(plain(config))

    def format_help(self, *args: Any) -> str:
        return scrubbed(super().format_help(*args))  # a default may come from the environment, as MLflow's URI does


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
        self.arguments = list(prepared(arguments))
        try:
            super().__init__(
                Agent,
                RunData,
                save_config_callback=None,
                trainer_defaults=TRAINER_DEFAULTS,
                seed_everything_default=0,
                parser_kwargs={
                    "prog": f"lightning-rl {self.name}",
                    "description": self.__doc__,
                    "epilog": TRUST_HELP,
                    "allow_abbrev": False,
                },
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
        others, keys = _without_keys(args)
        super().parse_arguments(parser, others)
        if not isinstance(trainer := self.config.trainer, Namespace):  # a config can put anything there
            raise InputError(f"`trainer` must hold keys and values, such as `max_steps: 10`, not {trainer!r}.")
        as_path(trainer.default_root_dir or "")  # refuses a store whose package is missing
        configs = (word for option, word in pairwise(split_assignments(args)) if option in CONFIG_OPTIONS)
        for config in (parse_yaml(text) for text in configs if "<" in text):
            for section in ("model", "data"):
                given = self._settings(section)
                for name, saved in settings_in(config, section).items():
                    if name in given:
                        given[name] = refilled(saved, given[name])
        for (section, name, key), value in keys.items():
            given = self._settings(section)
            if name not in given:
                raise InputError(f"There is no option '{section}.{name}'.{suggest_setting(name, list(given.keys()))}")
            given[name] = _with_key(given[name], key, value, f"{section}.{name}")

    def _settings(self, section: str) -> Namespace:
        return self.config.get(f"{section}.init_args") or Namespace()

    def instantiate_classes(self) -> None:
        """The model and the data read their own references to environment variables, and record them as such."""
        self.as_written, whole = self.config.clone(), self.config.as_dict()
        require_whole(whole)
        for name, value in whole["trainer"].items():
            if (new := expanded(value, f"trainer.{name}")) is not value:
                self.config = self.parser.parse_object({"trainer": {name: new}}, self.config)
        super().instantiate_classes()

    def _set_seed(self) -> None:
        seed = self.config.seed_everything
        if seed is None or not 0 <= seed < 2**32:
            raise InputError(f"seed_everything cannot be {seed}: it should lie between 0 and {2**32 - 1}.")
        super()._set_seed()


@cache  # finding a class's source parses its whole file, and most classes share their parents
def _own_descriptions(kind: type) -> dict[str, str]:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(setting.target): str(text.value.value)
        for setting, text in pairwise(definition.body)
        if isinstance(setting, ast.AnnAssign) and isinstance(text, ast.Expr) and isinstance(text.value, ast.Constant)
    }


def describe_settings(kind: type[Configurable]) -> dict[str, str]:
    """A subclass that only changes a default inherits its parent's text."""
    texts: dict[str, str] = {}
    for parent in (parent for each in (*kind.parts, kind) for parent in reversed(each.__mro__)):
        if issubclass(parent, Configurable | Part):
            texts |= _own_descriptions(parent)
    return {name: texts[name] for name in kind.setting_types}


def document_settings() -> None:
    for kind in vars(exports).values():
        if isinstance(kind, type) and issubclass(kind, Configurable):
            lines = "".join(f"    {name}: {text}\n" for name, text in describe_settings(kind).items())
            kind.__init__.__doc__ = f"{kind.__doc__}\n\nArgs:\n{lines}"
