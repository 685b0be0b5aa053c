"""`lightning-rl record`."""

from lightning.pytorch.cli import LightningArgumentParser

from lightning_rl.cli.play_command import PlayingCommand
from lightning_rl.experiments.record import record
from lightning_rl.utils.errors import InputError


class Record(PlayingCommand):
    """Play, and write each step to a Minari dataset. The env is the run's own, unless `--data.*` says otherwise."""

    name = "record"

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--out", type=str, help="A new folder, or an id such as plant/random-v0 in Minari's store.")
        parser.add_argument("--team", type=str | None, help="Whose steps to write, where there are several teams.")

    def record(self) -> None:
        if not self.config.out:
            raise InputError("Say where to write with --out: a new folder, or a Minari id such as plant/random-v0.")
        self.announce_env()
        folder, episodes, steps, is_cut = record(
            self.agent,
            self.datamodule,
            self.config.out,
            episodes=self.episodes,
            steps=self.steps,
            seed=self.seed,
            explore=self.config.explore,
            team=self.config.team,
        )
        print(f"wrote {folder} ({steps} steps in {episodes} episodes)")
        if is_cut:
            print("The last episode is unfinished, as --steps cut it short. It is marked as truncated.")


def main(arguments: list[str]) -> None:
    Record(arguments).record()
