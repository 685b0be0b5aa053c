"""What `test`, `record` and `compare` share: the env that a run was evaluated in, with only the changes named."""

import warnings
from contextlib import suppress
from typing import Any

import yaml
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from lightning_rl.cli.parsing import Command, as_config, option_value
from lightning_rl.data.run_data import RunData
from lightning_rl.experiments.compare.entrants import EVERY_ARGUMENT
from lightning_rl.experiments.compare.games import DEALS
from lightning_rl.experiments.policies import RANDOM, find_policy, is_saved, saved_env
from lightning_rl.runs.checkpoint import find_checkpoint
from lightning_rl.utils.config_files import parse_yaml
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log
from lightning_rl.utils.settings import Count, CountOrZero, checked

KWARGS = ("env_kwargs", "eval_env_kwargs")


def named_settings(arguments: list[str]) -> set[str]:
    """The data's settings that options name, with `env_kwargs.key` for each argument of the env."""
    named = set()
    for option in {word.partition("=")[0] for word in arguments if word.startswith("--data.")}:
        name = option.removeprefix("--data.").removeprefix("init_args.")
        setting, _, key = name.partition(".")
        named.add(setting)
        if setting in KWARGS:
            with suppress(yaml.YAMLError):  # the parser reports it
                given = (
                    dict.fromkeys((key, key.partition(".")[0]))
                    if key
                    else parse_yaml(option_value(arguments, option) or "")
                )
                named |= {f"env_kwargs.{key}" for key in given} if isinstance(given, dict) else set()
                named |= {EVERY_ARGUMENT} if setting == "env_kwargs" and not given else set()
    return named


class EnvCommand(Command):
    """Its `datamodule` is a run's evaluation env, if one is `saved`, changed by the `--data.*` options."""

    takes_model = False
    datamodule: RunData

    def __init__(self, arguments: list[str], saved: dict[str, Any] | None) -> None:
        self._named, self._saved = named_settings(arguments), saved["init_args"] if saved else {}
        super().__init__([*(as_config({"data": saved}) if saved else ()), *arguments])

    def before_instantiate_classes(self) -> None:
        """The parser replaces a dict as a whole, which would put a held-out run back on its training data."""
        data = self.config.data.init_args
        given, for_evaluation = (data.get(name) for name in KWARGS)
        if self._named.intersection(KWARGS) == {"env_kwargs"} and for_evaluation and isinstance(given, dict):
            data.eval_env_kwargs = for_evaluation | given  # a config had them, and they would hide what was named
        if self._saved.get("env") in (None, data.get("eval_env") or data.env):
            for name in KWARGS:
                if data.get(name) and isinstance(data[name], dict):
                    data[name] = self._saved.get("env_kwargs", {}) | data[name]

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self.config_init.trainer
        given.logger, given.enable_progress_bar = given.logger or False, False
        if given.accelerator == "auto":
            given.accelerator = "cpu"
        return super().instantiate_trainer(**kwargs)


class PlayingCommand(EnvCommand):
    """Plays one policy. Sets `agent`, `episodes`, `steps` and `seed`."""

    def __init__(self, arguments: list[str]) -> None:
        run, policy = option_value(arguments, "--ckpt_path"), option_value(arguments, "--policy")
        trained = None if run is None else find_policy(find_checkpoint(run))
        source = policy if run is None and is_saved(policy) else run
        given = option_value(arguments, "--data.env"), named_settings(arguments)
        super().__init__(arguments, None if source is None else saved_env(source, *given))
        config, data = self.config, self.datamodule
        if (run is None and policy is None) != config.random:
            raise InputError("Give either --ckpt_path, or --random or --policy with --data.env.")
        self.agent = find_policy(next(each for each in (policy, trained, RANDOM) if each is not None))
        progress = self.agent.progress
        if trained is not None and not is_saved(policy):  # so that a rule meets the episodes that the run would
            progress.seed, progress.episode_count = trained.progress.seed, trained.progress.episode_count
        if config.episodes is not None and config.steps is not None:
            raise InputError("Give --episodes or --steps, not both.")
        self.steps = checked("steps", config.steps, Count | None)
        self.episodes = None if self.steps else data.episodes_to_play(config.episodes, DEALS if data.is_contest else 10)
        if self.steps and data.eval_scenarios:
            warnings.warn(
                "Each scenario is played once, which may make fewer steps. For others: --data.eval_scenarios null.",
                stacklevel=1,
            )
        usual = progress.seed_for("test") if data.fixed_seed is None else data.fixed_seed
        self.seed = checked("seed", usual + config.seed_everything if config.seed is None else config.seed, CountOrZero)
        self.agent.provenance.fit_to_play(data)

    def announce_env(self) -> None:
        """Once the command's own options are checked, so that a refusal is its only line."""
        self.agent.provenance.announce()
        log.info(f"Playing in {self.datamodule.describe_evaluation()}.")

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint, or a run folder for its best one.")
        parser.add_argument("--random", action="store_true", help="Use uniformly random actions instead.")
        parser.add_argument(
            "--policy", type=str | None, help="A rule of yours, as module:name. With --ckpt_path, in that run's env."
        )
        parser.add_argument(
            "--episodes",
            type=Any,
            help="Episodes to play; by default 10, in a game 200 from each seat, or each scenario once.",
        )
        parser.add_argument("--steps", type=Any, help="Play this many steps instead, resetting where episodes end.")
        parser.add_argument(
            "--explore", action="store_true", help="Act with the noise of training, not deterministically."
        )
        parser.add_argument(
            "--seed",
            type=int | None,
            help="The first episode's seed. By default eval_seed, or else one that the run never used.",
        )
