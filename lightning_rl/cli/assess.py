"""`lightning-rl assess`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning.pytorch.cli import LightningArgumentParser

from lightning_rl.agent.agent import Agent
from lightning_rl.cli.parsing import Command, as_config, option_value
from lightning_rl.data.datasets.reading import is_table
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.run_data import RunData
from lightning_rl.experiments.assess.assessment import PAGE, assess, write_assessment
from lightning_rl.experiments.assess.verdict import summary
from lightning_rl.experiments.policies import find_policy
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.opening import open_checkpoint, require_trusted_data
from lightning_rl.utils.credentials import hidden
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import printable
from lightning_rl.utils.plain_values import left_out
from lightning_rl.utils.settings import with_former_defaults

# They say how a run learned and was evaluated, and not how its log is read.
TRAINING_SETTINGS = {*RunData.setting_types, "action_range", "subsample", "held_out"}
TRAINING_SETTINGS -= {"max_episode_steps", "action_masks"}


class Assess(Command):
    """Judge from a log alone whether a policy is better than the logged behaviour, a rule or another run.

    The log is the run's own, unless `--data.dataset` names another. One of the same kind is read as the run's was.
    """

    name = "assess"
    takes_model = False

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint, or a run folder for its best one.")
        parser.add_argument(
            "--policy", type=str | None, help="What to judge it against: module:name, a run, a checkpoint or random."
        )
        parser.add_argument("--out", type=str | None, help="The folder for the page and assessment.json.")

    def before_instantiate_classes(self) -> None:
        self.config.trainer.update(False, "logger").update("cpu", "accelerator")  # it is built, but never runs


def main(arguments: list[str]) -> None:
    run = option_value(arguments, "--ckpt_path")
    path = run and find_checkpoint(run)
    checkpoint: dict[str, Any] = open_checkpoint(path) if path else {SECTION: {"data": None}}
    settings = _log_settings(checkpoint[SECTION]["data"], option_value(arguments, "--data.dataset"))
    if path:
        require_trusted_data(path, checkpoint[SECTION], settings)
    inherited = as_config({"data": {"class_path": "lightning_rl.OfflineData", "init_args": settings}})
    command = Assess([*inherited, *arguments])
    config, data = command.config, command.datamodule
    if not (path and config.out):
        raise InputError("Name the run with --ckpt_path, and the folder to write to with --out.")
    if (out := Path(config.out).expanduser()).is_file():
        raise InputError(f"--out must be a folder, but {out} is a file.")
    if not isinstance(data, OfflineData) or data.env is not None:
        raise InputError("`assess` uses a log and no env. To try a policy in an env, use `test` or `compare`.")
    if data.dataset is None:
        raise InputError("The run has no log that it could be judged from. Name one with --data.dataset.")

    agent = Agent.from_checkpoint(checkpoint)
    agent.policy()  # refuses a model that has none
    baseline = None if config.policy is None else find_policy(config.policy)
    other = baseline.provenance.loaded_from if baseline else None
    learned_from = [_learned_from(path, checkpoint), _learned_from(other, read_checkpoint(other)) if other else None]
    found = assess(agent, data, baseline=baseline, seed=config.seed_everything, learned_from=learned_from)
    agent.provenance.announce(path)
    if baseline is not None:
        baseline.provenance.announce()
    names = (data.columns or {}).get("actions", [])
    sources: dict[str, str | None] = {"checkpoint": hidden(str(path)), "dataset": str(data.dataset)}
    sources["baseline"] = config.policy and hidden(str(other or config.policy))
    write_assessment(found, out, sources, [names] if isinstance(names, str) else names)
    print(*summary(found.judgement, found.logged_return, found.notes), f"wrote {printable(str(out / PAGE))}", sep="\n")


def _learned_from(path: Path, checkpoint: dict[str, Any]) -> str | None:
    """The fingerprint of the run's log, which only a checkpoint that can resume has."""
    if "run" not in checkpoint[SECTION] and (paths := RunPaths.around(path)) and paths.last.is_file():
        with suppress(InputError):  # the policy does not depend on that file
            checkpoint = read_checkpoint(paths.last)
    ranks = checkpoint[SECTION].get("run", {}).get("ranks")
    return ranks[0]["stream"].get("fingerprint") if ranks else None


def _log_settings(saved: dict[str, Any] | None, given: str | None) -> dict[str, Any]:
    """How the run read its log, as far as that applies to the one that is given."""
    settings = saved["settings"] if saved else {}
    if (own := settings.get("dataset")) is None or (given is None and left_out(own)):
        return {}
    if given is None:
        settings = with_former_defaults(OfflineData, settings)
    elif _form(given) != _form(own):
        return {}
    return {name: settings[name] for name in OfflineData.setting_types.keys() - TRAINING_SETTINGS if name in settings}


def _form(dataset: str) -> str:
    return "table" if is_table(dataset) or left_out(dataset) else Path(dataset).suffix.lower()
