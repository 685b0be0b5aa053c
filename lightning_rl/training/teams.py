"""A run with several teams. Each team's agent has an ordinary run of its own, and they all share the envs."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lightning_rl.data.batches import Round
from lightning_rl.data.streams.base import Stream
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.training.run import Run


class _Quiet(Ranks):
    def say(self, line: str) -> None:
        """The whole run says it once."""


@dataclass
class _TeamMetrics:
    whole: Metrics
    team: str

    def add(self, names: tuple[str, ...], values: Tensor) -> None:
        self.whole.add(tuple(f"{self.team}/{name}" for name in names), values)


def prepare_teams(agent: Any, data: Any) -> Stream:
    """Give each team a run. The first team's stream steps the envs, and its progress is the whole run's."""
    ranks, progress, streams = _Quiet(agent.ranks.rank, agent.ranks.count), agent.progress, []
    for number, (name, member) in enumerate(agent.team_agents.items()):
        _follow_settings(member, agent)
        member.ranks, own = ranks, data.of_team(name)
        member.provenance.progress = Progress(seed=progress.seed + (number << 32)) if number else progress
        with member.setting_changes.building(member):
            streams.append(member.make_stream(own))
        member.run = Run(member, own, streams[-1], member.progress, ranks, untrained=not agent.provenance.is_trained)
    streams[0].collector.lead([stream.collector for stream in streams[1:]])
    return streams[0]


def _follow_settings(member: Any, agent: Any) -> None:
    """It takes those that were chosen for this run. What was assigned to it alone stays, also when resuming."""
    whole, changes = agent.settings, member.setting_changes
    member.is_built = False
    for name, value in member.settings.items():
        if value != whole[name] and name not in changes.originals:
            setattr(member, name, getattr(agent, name))
    member.is_built = True
    changes.originals = {name: whole[name] for name, value in member.settings.items() if value != whole[name]}


class TeamsRun(Run):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.runs: list[Run] = [member.run for member in self.agent.team_agents.values()]
        for name, member in self.agent.team_agents.items():
            member.trainer, member.provenance.began_untrained = (
                self.agent.trainer,
                self.agent.provenance.began_untrained,
            )
            member.optimizer_set.note_start()
            member.updater.start(member.ranks)
            member.updater.metrics = _TeamMetrics(self.agent.metrics, name)

    def take_optimizers(self) -> None:
        super().take_optimizers()
        for run in self.runs:
            run.restore_optimizers()

    def _open(self) -> None:
        for run in self.runs:
            run.progress.budget, run.buffer_on_device = self.progress.budget, self.buffer_on_device
            run.begin()

    def learn(self, round: Round) -> None:
        for run in self.runs:
            run.learn(round if run.stream is self.stream else run.stream.next_round())
        self.agent.schedules.move_to(self.progress)

    def finish_cycle(self) -> None:
        super().finish_cycle()
        for run in self.runs:
            run._sightings.finish_cycle()

    def _catch_up(self, *, modes: bool = True) -> None:
        for run in self.runs:
            run._catch_up(modes=modes)

    def end(self) -> None:
        for run in self.runs:
            run.end()
        super().end()

    def state(self) -> dict[str, Any]:
        """The first team's, with a checkpoint for each team that lacks only its weights and its optimisers' states."""
        teams: list[dict[str, Any]] = [{"optimizer_states": []} for _ in self.runs]
        for run, checkpoint in zip(self.runs, teams, strict=True):
            run.keep_buffer = self.keep_buffer
            run.agent.on_save_checkpoint(checkpoint)
        return teams[0][SECTION].pop("run") | {"teams": teams}

    def _restore(self, state: dict[str, Any]) -> None:
        self.untrained, self.compiled, self.device_type = state["untrained"], state["compiled"], state["device_type"]
        for run, checkpoint in zip(self.runs, state["teams"], strict=True):
            section = {"run": state} | checkpoint[SECTION]
            if run.progress is not self.progress:
                run.progress = run.agent.provenance.progress = Progress.from_state(section["progress"])
            run._resume(section, [])
            run.agent.on_load_checkpoint(checkpoint)
