"""What `test` and `record` share: finding the agent, and the env that it was trained in."""

from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from lightning_rl.algorithms.random_baseline import RandomBaseline
from lightning_rl.cli.parsing import Command, as_config, option_value
from lightning_rl.cli.saved_agent import open_checkpoint, run_config
from lightning_rl.core.agent import Agent
from lightning_rl.envs.batched.envpool import PREFIX
from lightning_rl.envs.batched.recipe import can_be_batched
from lightning_rl.envs.making import stock_wrapper_names
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.settings import Count, CountOrZero, checked, is_placeholder

ENV_SETTINGS = ("env", "env_kwargs", "wrappers", "max_episode_steps", "log_info")


class PlayingCommand(Command):
    """Sets `agent`, `datamodule`, `episodes`, `steps` and `seed`."""

    takes_model = False

    def __init__(self, arguments: list[str]) -> None:
        path = option_value(arguments, "--ckpt_path")
        inherited: list[str] = []
        self.agent: Agent = RandomBaseline()
        if path is not None:
            checkpoint = open_checkpoint(path)
            self.agent = Agent.from_checkpoint(checkpoint)
            self.agent.policy()  # refuses a model that has none
            given_env = option_value(arguments, "--data.env")
            gives_kwargs = option_value(arguments, "--data.env_kwargs") is not None
            inherited = as_config(
                {"data": _saved_env(checkpoint[SECTION]["data"], as_path(path), given_env, gives_kwargs)}
            )
        super().__init__([*inherited, *arguments])
        config = self.config
        if (path is None) != config.random:
            raise InputError("Give either --ckpt_path, or --random with --data.env.")
        if config.episodes is not None and config.steps is not None:
            raise InputError("Give --episodes or --steps, not both.")
        self.steps = checked("steps", config.steps, Count | None)
        self.episodes = (
            None if self.steps else checked("episodes", 10 if config.episodes is None else config.episodes, Count)
        )
        seed = config.seed if config.seed is not None else self.agent.progress.seed_for("test") + config.seed_everything
        self.seed = checked("seed", seed, CountOrZero)
        self.agent.fit_to_spaces(*self.datamodule.spaces())

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint, or a run folder for its best one.")
        parser.add_argument("--random", action="store_true", help="Use uniformly random actions instead.")
        parser.add_argument("--episodes", type=Any, help="Episodes to play; 10 by default.")
        parser.add_argument("--steps", type=Any, help="Play this many steps instead, resetting where episodes end.")
        parser.add_argument(
            "--explore", action="store_true", help="Act with the noise of training, not deterministically."
        )
        parser.add_argument(
            "--seed", type=int | None, help="The first episode's seed. By default, one that the run never used."
        )

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self.config_init.trainer
        given.logger, given.enable_progress_bar = given.logger or False, False
        if given.accelerator == "auto":
            given.accelerator = "cpu"
        return super().instantiate_trainer(**kwargs)


def _saved_env(saved: dict[str, Any] | None, path: Path, given_env: str | None, gives_kwargs: bool) -> dict[str, Any]:
    """The run's evaluation env. A checkpoint alone may not make us import anything; the run's config.yaml may."""
    saved = saved or {"kind": "", "settings": {}}
    settings = saved["settings"] | {
        name: saved["settings"][f"eval_{name}"]
        for name in ("env", "env_kwargs")
        if saved["settings"].get(f"eval_{name}") is not None
    }
    settings["env"] = settings.get("env") or saved.get("env")
    chosen = {name: settings[name] for name in ENV_SETTINGS if settings.get(name)}
    if settings.get("vectorized") or str(settings.get("env")).startswith(PREFIX):
        # The size of a batch decides its episodes, so an evaluation is repeated only with the same.
        chosen |= {name: settings[name] for name in ("vectorized", "num_envs") if name in settings}
    if given_env is not None and given_env != chosen.pop("env", None):
        for name in ("env_kwargs", "vectorized", "num_envs"):
            chosen.pop(name, None)  # they were another env's
    elif given_env is None and "env" not in chosen:
        raise InputError("The run had no env. Name one with --data.env.")
    if is_placeholder(chosen.get("env_kwargs")) and not is_placeholder(chosen.get("env")):
        if not gives_kwargs:
            raise InputError(
                f"The run's env_kwargs were {chosen['env_kwargs']}, where <...> is an object that was not stored. "
                "Give others with --data.env_kwargs, or use trainer.test in Python."
            )
        del chosen["env_kwargs"]
    trusted = str(run_config(path).get("data"))
    for name, value in list(chosen.items()):
        if is_placeholder(value) or any(repr(each) not in trusted for each in _imports(name, value)):
            if name == "env" or not given_env:
                raise InputError(
                    f"The checkpoint's {name} is {value}, which a checkpoint alone cannot load. "
                    "Give --data.env, and --data.wrappers if it had any."
                )
            del chosen[name]
    if chosen.get("vectorized") and chosen.get("env") == settings.get("eval_env") is not None:
        chosen["vectorized"] = can_be_batched(chosen["env"])
        chosen["num_envs"] = chosen["num_envs"] if chosen["vectorized"] else 1
    kind = "OfflineData" if saved["kind"] == "lightning_rl.OfflineData" else "EnvData"
    return {"class_path": f"lightning_rl.{kind}", "init_args": chosen}


def _imports(setting: str, value: Any) -> list[str]:
    """The names in a setting that would import a module."""
    if setting == "env":
        return [value] if ":" in value and not value.startswith(PREFIX) else []
    names = (
        [name for choice in value for name in ([choice] if isinstance(choice, str) else choice)]
        if setting == "wrappers"
        else []
    )
    return [name for name in names if name not in (*stock_wrapper_names(), *stock_wrapper_names(batched=True))]
