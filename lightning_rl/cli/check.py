"""`lightning-rl check`."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

import lightning_rl
from lightning_rl.cli.parsing import Command
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.multi_agent_data import MultiAgentData
from lightning_rl.experiments.check import EnvCheck
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.settings import Count, NonNegative, checked


class Check(Command):
    """Play random episodes in `--data.env`, and report its faults, speed, random return and the algorithms that fit."""

    name = "check"
    takes_model = False

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--episodes", type=Any, default=10, help="Episodes to play.")
        parser.add_argument("--seconds", type=Any, default=10, help="Play for at least this long, to meet late faults.")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        return Trainer(accelerator="cpu", logger=False)  # LightningCLI wants one, but nothing is trained

    def check(self) -> None:
        data, episodes = self.datamodule, checked("episodes", self.config.episodes, Count)
        if not isinstance(data, EnvData):
            raise InputError("check tries an env, not a dataset. Name one with --data.env.")
        name, kinds = data.recipe.name, (getattr(lightning_rl, each) for each in lightning_rl.ALGORITHMS)
        online = [kind for kind in kinds if kind.data_kind is EnvData]
        if isinstance(data, MultiAgentData):
            online = [lightning_rl.MAPPO, *online]
        seconds = checked("seconds", self.config.seconds, NonNegative)
        findings = EnvCheck(data, online, episodes, seconds, self.config.seed_everything).run()
        for label, text in [*findings.facts.items(), *(("warning", each) for each in findings.warnings)]:
            print(f"{label}: {' '.join(text.split())}", flush=True)
        for fault in findings.faults:
            raise RunError(fault)
        print(f"No fault was found in {name}.")


def main(arguments: list[str]) -> None:
    Check(arguments).check()
