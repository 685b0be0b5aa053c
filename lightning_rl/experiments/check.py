"""Trying an env with random actions, through the same checks that training makes."""

import re
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from gymnasium.utils.env_checker import check_env

from lightning_rl.agent.agent import Agent
from lightning_rl.algorithms.random_baseline import RandomBaseline
from lightning_rl.data.batches import Rows
from lightning_rl.data.collection.collector import Collector
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.multi_agent_data import MultiAgentData
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.ranks import Ranks
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import FAULTS, InputError, LightningRLError, describe_exception

CYCLE_STEPS, FEWEST_STEPS, MOST_STEPS, REPEATED_STEPS = 50, 200, 10_000, 200
# Gymnasium's advice that does not hold here, since spaces are rescaled and our own checks judge the observations.
IRRELEVANT = "observation space|normalized space|different from the unwrapped|having a spec|observation.*dtype|casting"


def _wider_types(env: Any, error: BaseException) -> str:
    """Gymnasium says only that an observation is outside its space, also where just the dtype is."""
    if "not within the observation space" not in str(error):
        return ""
    with suppress(*FAULTS):  # a wrapper may be what makes this env's observations usable
        obs, _ = env.reset(seed=0)
        for leaf in Observations(env.observation_space).leaves:
            if isinstance(part := leaf.take(obs), np.ndarray) and not np.can_cast(part.dtype, leaf.space.dtype):
                return f" {leaf.name} is {part.dtype}, and its space says {leaf.space.dtype}. Training converts it."
    return ""


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def noting(self) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                yield
            except LightningRLError as error:
                self.faults.append(" ".join(str(error).split()))
        messages = (re.sub(r"\x1b\[\d+m|WARN: ", "", str(warning.message)) for warning in caught)
        self.warnings = list(dict.fromkeys([*self.warnings, *messages]))


class EnvCheck:
    """Each step needs those before it to have passed, so the first fault ends the check."""

    def __init__(self, data: EnvData, algorithms: list[type[Agent]], episodes: int, seconds: float, seed: int) -> None:
        self.data, self.algorithms, self.episodes, self.seconds, self.seed = data, algorithms, episodes, seconds, seed
        self.agent, self.findings = RandomBaseline(), Findings()

    def run(self) -> Findings:
        for step in (self._read_spaces, self.data.require_usable, self._play, self._repeat, self._ask_gymnasium):
            with self.findings.noting():
                step()
            if self.findings.faults:
                break
        return self.findings

    def _read_spaces(self) -> None:
        observed, acted = self.data.spaces()
        self.findings.facts |= {"observations": str(observed), "actions": str(acted)}
        self.agent.build_for(observed, acted)
        self.teams = self.agent.team_agents or {"": self.agent}
        spaces = [(each.observations, each.actions) for each in self.teams.values()]
        fitting = [kind.__name__ for kind in self.algorithms if all(_fits(kind, *each) for each in spaces)]
        self.findings.facts["algorithms that fit"] = ", ".join(fitting)

    def _play(self) -> None:
        """Each env's first few episodes count. Those that merely end first would be the short ones."""
        count = self.data.num_envs
        share, steps = -(-self.episodes // count), 0
        played: list[list[tuple[float, int]]] = [[] for _ in range(count)]
        with self._collector() as collector:
            started, seconds, wants_more = time.perf_counter(), 0.0, True
            while wants_more or steps < FEWEST_STEPS or seconds < self.seconds:
                rows = collector.collect(CYCLE_STEPS)
                collector.finish_cycle()
                steps += CYCLE_STEPS
                ends = (
                    rows[name][rows.end & (rows.episode_length > 0)].tolist()
                    for name in ("env", "episode_return", "episode_length")
                )
                for env, total, length in zip(*ends, strict=True):
                    if len(own := played[env // collector.group.slots]) < share:
                        own.append((total, length))
                wants_more = min(map(len, played)) < share and steps < MOST_STEPS * (share if any(played) else 1)
                seconds = time.perf_counter() - started
        self.findings.facts["played"] = f"{steps * count:,} steps in {seconds:.1f} seconds; --seconds plays for longer"
        self.findings.facts["speed"] = f"{steps * count / seconds:,.0f} steps a second, with random actions"
        if episodes := [episode for own in played for episode in own]:
            returns, lengths = np.transpose(episodes)
            self.findings.facts["random return"] = (
                f"{returns.mean():.2f} (from {returns.min():.2f} to {returns.max():.2f}) over {len(episodes)} episodes "
                f"of {lengths.mean():.1f} steps"
            )
        else:
            warnings.warn(f"No episode ended in {steps:,} steps. Give it a limit with max_episode_steps.", stacklevel=1)

    def _repeat(self) -> None:
        def steps_from_the_seed() -> Rows:
            with self._collector() as collector:
                return collector.collect(REPEATED_STEPS).only(("vector", "pixels", "reward", "end"))

        if self.data.training_envs.simulator is not None:  # it draws from global generators, and is never replayed
            return
        first, second = steps_from_the_seed(), steps_from_the_seed()
        same = [(first[name] == second[name]).reshape(first.count, first[name][0].numel()).all(dim=1) for name in first]
        for row in (~torch.stack(same).all(dim=0)).nonzero()[:1]:
            step = int(row) // self.data.training_envs.rows + 1
            raise InputError(
                f"{self.data.recipe.name} does not repeat itself: with the same seed and actions, two new envs differ "
                f"at step {step}. A run on it cannot be repeated or resumed exactly. "
                "Call super().reset(seed=seed), and draw all randomness from self.np_random."
            )

    def _ask_gymnasium(self) -> None:
        """Training's own checks have passed by now, so what it finds would trouble only other libraries."""
        if self.data.is_batched or self.data.uses_masks or isinstance(self.data, MultiAgentData):
            return  # its checker takes one env, and would send it forbidden actions
        with closing(replace(self.data.recipe, wrappers=()).make()) as env:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", f"(?s).*({IRRELEVANT})")
                    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
            except FAULTS as error:
                cause = describe_exception(error) + _wider_types(env.unwrapped, error)
                warnings.warn(f"Gymnasium's checker fails with {cause}", stacklevel=1)

    @contextmanager
    def _collector(self) -> Iterator[Collector]:
        data: Any = self.data
        made: Any = [each.make_collector(data.of_team(name) if name else data) for name, each in self.teams.items()]
        if made[1:]:
            made[0].lead(made[1:])
        with closing(made[0]):
            for number, (collector, agent) in enumerate(zip(made, self.teams.values(), strict=True)):
                collector.open(agent.policy(seed=self.seed + number), Progress(seed=self.seed), Ranks())
            yield made[0]


def _fits(kind: type[Agent], observations: Observations, actions: Actions) -> bool:
    try:
        kind.require_usable_spaces(observations, actions)
    except InputError:
        return False
    return True
