"""`test` for a model that plays no episodes, such as a VAE: only its diagnostics run, on its dataset."""

from lightning.pytorch.cli import LightningArgumentParser

from lightning_rl.agent.agent import Agent
from lightning_rl.cli.parsing import as_config, option_value
from lightning_rl.cli.play_command import EnvCommand
from lightning_rl.experiments.saved_runs import open_checkpoint, require_trusted_data
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint

DATASET_SETTINGS = (
    "dataset",
    "columns",
    "csv",
    "action_range",
    "action_choices",
    "strict_reading",
    "subsample",
    "held_out",
)


class DrawModel(EnvCommand):
    """Draw a model that has no policy with the callbacks in `--trainer.callbacks`."""

    name = "test"

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--ckpt_path", type=str, help="A checkpoint, or a run folder for its best one.")


def draw_model(arguments: list[str]) -> bool:
    """False, with nothing done, unless the arguments name callbacks and such a model."""
    run = option_value(arguments, "--ckpt_path")
    if run is None or not any(word.startswith("--trainer.callbacks") for word in arguments):
        return False
    checkpoint = open_checkpoint(run)
    model = Agent.from_checkpoint(checkpoint)
    if model.has_policy:
        return False
    model.provenance.loaded_from, saved = find_checkpoint(run), (checkpoint[SECTION]["data"] or {}).get("settings", {})
    settings = {name: saved[name] for name in DATASET_SETTINGS if name in saved} | {"eval_episodes": 0}
    require_trusted_data(run, checkpoint[SECTION], settings)
    command = DrawModel([*as_config({"data": {"class_path": "OfflineData", "init_args": settings}}), *arguments], None)
    command.trainer.test(model, command.datamodule, verbose=False)
    return True
