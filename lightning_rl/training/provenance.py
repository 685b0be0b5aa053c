"""Where an agent's weights come from. That outlasts a run, and decides how the agent meets new data."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import lightning
import torch
from gymnasium.spaces import Discrete

from lightning_rl.acting.policy import numbers_of
from lightning_rl.callbacks.episode_tables import recall_episodes
from lightning_rl.compiler.reachable import HiddenFromTracer
from lightning_rl.data.run_data import Origin, RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.model.input_form import InputForm, origin_near
from lightning_rl.model.rebuilding import fitted_weights, without_targets
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint, write_checkpoint
from lightning_rl.runs.config import FORMAT_VERSION
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.runs.limits import Shortfall, costs_in
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.random_state import isolated
from lightning_rl.runs.resuming import former_defaults_to_keep, keep_choices, require_same_algorithm
from lightning_rl.spaces.description import rebuild_space
from lightning_rl.spaces.kinds import Choices
from lightning_rl.training.games import require_opponents
from lightning_rl.training.lightning_internals import align_loop
from lightning_rl.training.limit_checks import limits_to_keep
from lightning_rl.training.starting import (
    adopt_settings,
    obeying_masks,
    require_same_privileged,
    restore_warm_start,
    start_from_weights,
)
from lightning_rl.training.teams import prepare_teams
from lightning_rl.utils.arrays import Array
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log
from lightning_rl.utils.plain_values import plain


@dataclass
class Provenance(HiddenFromTracer):
    agent: Any = field(repr=False)
    progress: Progress = field(default_factory=Progress)
    is_trained: bool = False
    began_untrained: bool = True  # also where it began with a checkpoint that was
    origin: Origin | None = None  # of the checkpoint that it plays or resumes
    loaded_from: Path | None = None  # the checkpoint
    loaded_data: dict[str, Any] | None = None  # what a loaded agent was trained on
    initial_weights: Path | None = None  # of the next run
    fit_loop: object = None  # of the Trainer that made its run
    weights_left_run: bool = False  # as when a test has loaded others

    @property
    def is_untrained(self) -> bool:
        """Whether no run has updated the policy yet."""
        return self.began_untrained and self.progress.updates <= self.progress.pretraining_updates

    @property
    def trained_on(self) -> dict[str, Any] | None:
        return self.agent.run.data.describe() if self.agent.run else self.loaded_data

    # Checkpoints.

    def section(self, *, tables: bool) -> dict[str, Any]:
        """Ours in a checkpoint, apart from what only resuming needs."""
        return {
            "format": FORMAT_VERSION,
            **self.agent.describe(),
            "original_settings": dict(self.agent.setting_changes.originals),
            "data": self.trained_on,
            "untrained": self.is_untrained,
            "progress": self.progress.state(tables=tables),
        }

    def snapshot(self) -> dict[str, Any]:
        """A small checkpoint of this moment, for acting and for `init_from`."""
        return {
            "pytorch-lightning_version": lightning.__version__,
            "state_dict": without_targets(self.agent),
            SECTION: self.section(tables=False),
        }

    def save(self, path: str | Path) -> None:
        if not self.agent.is_built:
            raise InputError(f"This {type(self.agent).__name__} has no networks to save yet. Fit it first.")
        if self.agent.ranks.rank == 0:
            write_checkpoint(self.snapshot(), path, keep=True)

    def load(self, checkpoint: dict[str, Any]) -> None:
        """Into an agent that was rebuilt from it."""
        section = checkpoint[SECTION]
        self.agent.load_state_dict(fitted_weights(self.agent, checkpoint["state_dict"]))
        self.is_trained, self.began_untrained = True, section["untrained"]
        self.loaded_data = plain(section["data"])  # an earlier release stored credentials
        self.origin, self.progress = Origin.of(section), Progress.from_state(section["progress"])
        for agent in (self.agent, *self.agent.team_agents.values()):
            agent.schedules.move_to(self.progress)

    def came_from(self, path: str | Path) -> None:
        self.loaded_from = find_checkpoint(path)
        self.announce()
        recall_episodes(self.loaded_from, self.progress)

    def announce(self, path: str | Path | None = None) -> None:
        """Say which file the policy is from. Whatever takes a policy does, once it has checked its other inputs."""
        untrained = self.began_untrained if path else self.is_untrained  # a loaded agent may have learned since
        if (path := path or self.loaded_from) and self.agent.ranks.rank == 0:
            line = f"Using the policy in {find_checkpoint(path)}."
            if untrained:
                log.warning(f"{line} It is untrained: its run had not updated it.")
            elif self.agent.cost_limits and _broke_limits(find_checkpoint(path)):
                log.warning(f"{line} No policy of its run kept the cost limits, and this one came nearest.")
            else:
                log.info(line)

    def expect(self, section: dict[str, Any], data: RunData) -> None:
        """Have the agent and the data be as a stored run had them, wherever they leave that to their defaults."""
        agent = self.agent
        require_same_algorithm(section, agent)
        self.origin = Origin.of(section)
        self.meet(data)
        keep_choices(section, agent, data)
        if kept := former_defaults_to_keep(agent, section["settings"]):
            adopt_settings(agent, kept)
        if section["data"] and (of_data := former_defaults_to_keep(data, section["data"]["settings"])):
            vars(data).update(of_data)
            data.forget_spaces()
            kept |= of_data
        if kept:
            agent.ranks.say(f"Keeping the run's {', '.join(f'{name}={value}' for name, value in kept.items())}.")
        restore_warm_start(agent, section)

    def take_weights(self, checkpoint: dict[str, Any]) -> None:
        """Get the checkpoint that was expected ready for Lightning to load."""
        agent, section, fitting = self.agent, checkpoint[SECTION], self.agent.trainer.state.fn == "fit"
        self.weights_left_run, self.began_untrained = not fitting, section["untrained"]
        agent.read_inputs_as(InputForm.of(section))  # whatever the data has said since
        if fitting:
            position = agent.run.stream.position(self.progress, agent.ranks)
            align_loop(checkpoint["loops"]["fit_loop"], self.progress.cycles, position)
        else:
            if self.fit_loop is None:  # else keep the history of the run that this agent made
                self.progress = Progress.from_state(section["progress"])
            self.announce(agent.trainer.ckpt_path)
        checkpoint["state_dict"] = fitted_weights(agent, checkpoint["state_dict"])

    # Meeting data.

    def meet(self, data: RunData, *, starts_run: bool = False) -> None:
        """A trained agent decides what the data's settings leave open."""
        observed = self.agent.observations.space if self.agent.is_built else None
        data.suit(self.origin or Origin(observed, starts_run=starts_run, columns=self.agent.input_form.columns))

    def fit_to_play(self, data: RunData) -> None:
        """The data's env may number the actions that a log had labels for."""
        self.meet(data)
        acted: Any
        agent, (observed, acted) = self.agent, data.spaces()
        is_numbered = isinstance(acted, Discrete) and not isinstance(acted, Choices)
        renumbers = is_numbered and agent.is_built and bool(agent.actions.labels)
        agent.fit_to_spaces(observed, agent.actions.space if renumbers else acted)
        own = self.trained_on
        lists = getattr(data, "action_choices", None), own and own["settings"].get("action_choices")
        agent.env_choices = (acted, numbers_of(agent.policy(), acted, *lists)) if renumbers else None

    def fit_to_learn(self, data: RunData) -> Stream:
        agent, name = self.agent, type(self.agent).__name__
        if not isinstance(data, agent.data_kind):
            kind = agent.data_kind.__name__
            one = f"an {kind}" if kind[0] in "AEIOU" else f"a {kind}"
            raise InputError(f"{name} learns from {one}. On the command line: --data {kind}.")
        agent.warn_of_unused_overrides()
        if self.origin is None and not self.progress.steps:  # else the run goes on with what it has
            agent.size_for(data)
        self._build_for(data)
        if (logged := data.log_like(agent.input_form.columns)) is not None:
            agent.read_inputs_as(replace(agent.input_form, columns=agent.input_form.columns | logged.column_names))
            if not self.progress.steps:
                agent.centre_on(logged.origin(agent.observations))
        with agent.setting_changes.building(agent):
            stream: Stream = prepare_teams(agent, data) if agent.team_agents else agent.make_stream(data)
        data.require_used_by(stream, name)
        with isolated(0, torch.device("cpu")):  # making an env may draw random numbers
            data.require_usable()
            require_opponents(agent, data)
        agent.evaluator.require_costs(data, training=True)
        return stream

    def centre_on_first(self, parts: list[Array]) -> None:
        """On an env's first observation. Later, replay holds rows that count from the origin."""
        agent = self.agent
        if not self.progress.steps:
            origin = origin_near(parts, agent.observations, normalized=agent.preprocessor.normalizer is not None)
            agent.centre_on(agent.ranks.gather(origin)[0])

    def _build_for(self, data: RunData) -> None:
        """From the initial weights, or else the agent's own, or else new ones."""
        agent = self.agent
        initial = None if self.initial_weights is None else read_checkpoint(self.initial_weights)
        learned = (agent.input_form if initial is None else InputForm.of(initial[SECTION])).columns
        if initial is None:
            self.meet(data, starts_run=True)
        else:
            observed = rebuild_space(initial[SECTION]["observation_space"])
            data.suit(self.origin or Origin(observed, starts_run=True, columns=learned))
        if learned:
            data.log_like(learned)
        spaces, limits = data.spaces(), limits_to_keep(agent, data)
        has_other_limits = initial is None and agent.is_built and limits != agent.cost_limits
        agent.cost_limits = limits
        if initial is not None:
            initial = obeying_masks(initial, spaces[0])
            if not any(kind.start_from(agent, initial, data) for kind in agent.parts):
                start_from_weights(agent, initial, data.spaces())
            self.is_trained, self.began_untrained = True, initial[SECTION]["untrained"]
        elif self.is_trained or self.origin is not None:
            if not agent.is_built:
                agent.build_for(*spaces)
        elif not agent.is_built or agent.input_form.privileged != data.privileged_keys():
            agent.input_form = replace(agent.input_form, privileged=data.privileged_keys())
            agent.build_for(*spaces)
        if has_other_limits or spaces != (agent.observations.space, agent.actions.space):  # other bounds, or masks
            own = {SECTION: agent.describe(), "state_dict": agent.state_dict()}
            start_from_weights(agent, obeying_masks(own, spaces[0]), spaces)
        else:
            agent.fit_to_spaces(*spaces)
        require_same_privileged(agent, data)


def _broke_limits(checkpoint: Path) -> bool:
    run = RunPaths.around(checkpoint)
    best = read_summary(run.root, strict=False).get("best") if run and checkpoint.name == run.best.name else None
    return Shortfall.of(costs_in(best)).verdict == "over"
