"""Policies and rules for several agents, each of which has a memory of its own."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from lightning_rl.acting.policy import Policy
from lightning_rl.acting.rules import RulePolicy
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.envs.teams.team import Moment
from lightning_rl.runs.steps import Step
from lightning_rl.spaces.actions import actions_of
from lightning_rl.spaces.kinds import slot_in
from lightning_rl.utils.errors import InputError, suggest


class SharedPolicy(Policy):
    """What `policy()` gives after learning from `MultiAgentData`. Each call names the `agent` that it is for."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._slot = slot_in(self.observations.space)
        self._memories: dict[str, np.ndarray] = {}
        self._noise_courses: dict[str, Any] = {}

    def reset(self, mask: ArrayLike | None = None, *, agent: Any = None) -> None:
        """Call at the start of each episode. With `agent`, only that one forgets."""
        for name in list(self._memories) if agent is None else [agent]:
            with self._turn_of(name):
                super().reset(mask)

    def __call__(self, obs: Any, reward: ArrayLike | None = None, *, action_mask: Any = None, agent: Any = None) -> Any:
        """The action for that agent's own observation, or for a batch of them."""
        with self._turn_of(agent):
            return super().__call__(self._joined(obs, agent), reward, action_mask=action_mask)

    def inspect(self, obs: Any, *, action_mask: Any = None, agent: Any = None) -> dict[str, np.ndarray]:
        with self._turn_of(agent):
            return super().inspect(self._joined(obs, agent), action_mask=action_mask)

    @contextmanager
    def _turn_of(self, agent: Any) -> Iterator[None]:
        name = _name_of(agent, self._slot.agents, takes_any=not self._slot.numbered)
        self.memory = self._memories.get(name, np.zeros_like(self.memory[:1]))
        self.noise_course = self._noise_courses.get(name)
        yield
        self._memories[name], self._noise_courses[name] = self.memory, self.noise_course

    def _joined(self, obs: Any, agent: Any) -> dict[str, Any]:
        slot, first = self._slot, self.observations.shown.leaves[0]
        batch: tuple[int, ...] = ()
        with suppress(LookupError, TypeError, ValueError):  # packing it will say what is wrong
            shape = np.shape(first.take(slot.join(obs, None)))
            batch = shape[:1] if len(shape) > len(first.shape) else ()
        return slot.join(obs, np.full(batch, slot.agents.index(str(agent))) if slot.numbered else None)


class TeamsPolicy(Policy):
    """What `policy()` gives for several teams. Each call goes to the policy in `teams` that its `agent` belongs to."""

    def __init__(self, teams: dict[str, Any]) -> None:
        self.teams, first = teams, next(iter(teams.values()))
        self.memory, self.random = first.memory, first.random
        self._policies = {agent: each for each in teams.values() for agent in slot_in(each.observations.space).agents}
        for policy in teams.values():
            policy.random = self.random  # from one seed, they would all draw the same noise

    @property
    def mode(self) -> Any:
        return next(iter(self.teams.values())).mode

    @mode.setter
    def mode(self, mode: Any) -> None:
        for policy in self.teams.values():
            policy.mode = mode

    def reset(self, mask: ArrayLike | None = None, *, agent: Any = None) -> None:
        for policy in self.teams.values() if agent is None else [self._policy_of(agent)]:
            policy.reset(mask, agent=agent)

    def __call__(self, obs: Any, reward: ArrayLike | None = None, *, action_mask: Any = None, agent: Any = None) -> Any:
        return self._policy_of(agent)(obs, reward, action_mask=action_mask, agent=agent)

    def inspect(self, obs: Any, *, action_mask: Any = None, agent: Any = None) -> dict[str, np.ndarray]:
        return self._policy_of(agent).inspect(obs, action_mask=action_mask, agent=agent)

    def _policy_of(self, agent: Any) -> SharedPolicy:
        return self._policies[_name_of(agent, list(self._policies))]


def _name_of(agent: Any, known: list[str], *, takes_any: bool = False) -> str:
    if agent is None:
        raise InputError(f"Say which agent the policy acts for: policy(obs, agent={known[0]!r}).")
    if not takes_any and str(agent) not in known:
        hint = suggest(str(agent), known) or f" The agents are {', '.join(known):.200}."
        raise InputError(f"The policy knows no agent {agent!r}.{hint}")
    return str(agent)


class AgentRule(RulePolicy):
    """A rule sees the agent's own observation. It is told the agent's name if it takes an argument `agent`."""

    def __init__(self, shared: RulePolicy, group: TeamGroup, number: int, env: int = 0) -> None:
        team = group.team_of(number)
        actions = actions_of(shared.space[team]) if team else shared.actions
        super().__init__(shared.rule, shared.observations.of_team(team), actions)
        slot = slot_in(self.observations.space)
        decide: Callable[..., Any] = self.rule.started(env * len(group.agents) + number)
        name = {"agent": group.agents[number]} if self.rule.takes_agent else {}
        self._playing[0] = lambda obs, **mask: decide(slot.own_observation(obs), **mask, **name)


class TeamPolicy:
    """From a `Moment` to the action of each agent that is present. One that joins starts without memories."""

    def __init__(self, shared: Policy | RulePolicy, group: TeamGroup) -> None:
        self.shared, self.group, self.memory = shared, group, shared.memory
        # The observations say whose they are already, so a SharedPolicy acts as a plain one.
        self.kind: Any = RulePolicy if isinstance(shared, RulePolicy) else Policy
        self.members: dict[int, Policy | RulePolicy] = {}

    def __call__(self, moment: Moment, reward: float) -> dict[int, Any]:
        living = {slot: member for slot, member in self.members.items() if slot not in moment.ended}
        self.members = {slot: living.get(slot) or self._member(slot) for slot in moment.present}
        actions = {
            slot: self.kind.__call__(member, moment.observations[slot], moment.rewards.get(slot))
            for slot, member in self.members.items()
        }
        self.memory = self.members[moment.present[0]].memory
        return actions

    def inspect(self, moment: Moment) -> dict[int, Any]:
        return {slot: self.kind.inspect(member, moment.observations[slot]) for slot, member in self.members.items()}

    def _member(self, slot: int) -> Policy | RulePolicy:
        if isinstance(shared := self.shared, RulePolicy):
            return AgentRule(shared, self.group, slot)
        return copy.copy(shared.teams[self.group.team_of(slot)] if isinstance(shared, TeamsPolicy) else shared)


def with_agents(step: Step, group: TeamGroup) -> Step:
    """It keeps the env's reward and ending, and shows the observations and action of the first agent that acted."""
    before, after, is_over = step.obs.observations, step.next_obs, step.terminated or step.truncated
    infos = {str(name): info for name, info in (step.whole_info or {}).items()}
    names, appraisals = group.agents, cast(Any, step.appraisal or {})
    agents = {
        (name := names[slot]): step._replace(
            obs=before[slot],
            action=action,
            reward=after.rewards[slot],
            next_obs=after.observations.get(slot, before[slot]),
            terminated=slot in after.terminated,
            truncated=slot not in after.terminated and (is_over or slot in {*after.ended, *after.gone}),
            whole_info=infos.get(name),
            appraisal=appraisals.get(slot),
            rewards=None,
            team=group.team_of(slot),
        )
        for slot, action in step.action.items()
        if slot in after.rewards
    }
    late = {names[slot]: reward for slot, reward in after.late_rewards.items()}
    first = next(iter(agents.values()))
    step = step._replace(obs=first.obs, action=first.action, next_obs=first.next_obs, team=first.team)
    endings = {names[slot]: after.observations.get(slot) for slot in after.ended if slot not in after.rewards}
    return step._replace(agents=agents, late_rewards=late, late_endings=endings)
