"""Playing whole episodes of several agents, each with its own copy of one policy or rule."""

import copy
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from lightning_rl.acting.player import Playing
from lightning_rl.acting.policy import Policy
from lightning_rl.acting.rules import RulePolicy
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.envs.teams.team import Moment
from lightning_rl.runs.steps import Step
from lightning_rl.spaces.kinds import slot_in


class AgentRule(RulePolicy):
    """A rule sees the agent's own observation. It is told the agent's name if it takes an argument `agent`."""

    def __init__(self, shared: RulePolicy, number: int) -> None:
        super().__init__(shared.rule, shared.observations, shared.actions)
        slot = slot_in(self.observations.space)
        decide: Callable[..., Any] = self.rule.started(number)
        name = {"agent": slot.agents[number]} if self.rule.takes_agent else {}
        self._playing[0] = lambda obs, **mask: decide(slot.own_observation(obs), **mask, **name)


class TeamPolicy:
    """From a `Moment` to the action of each agent that is present. One that joins starts without memories."""

    def __init__(self, shared: Policy | RulePolicy) -> None:
        self.shared, self.memory = shared, shared.memory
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
        return AgentRule(self.shared, slot) if isinstance(self.shared, RulePolicy) else copy.copy(self.shared)


class TeamPlaying(Playing):
    """A step has the team's reward and ending, and the observations and action of the first agent that acted."""

    group: TeamGroup

    def __init__(self, make_policy: Callable[..., Any], *arguments: Any) -> None:
        def for_team(**options: Any) -> Any:
            return TeamPolicy(make_policy(**options))

        super().__init__(for_team, *arguments)

    def steps(self) -> Generator[Step]:
        with closing(super().steps()) as steps:
            yield from map(self._with_agents, steps) if self.plan.wants_steps else steps

    def _checked(self, obs: Moment) -> Moment:
        checked = super()._checked
        return obs._replace(observations={slot: checked(each) for slot, each in obs.observations.items()})

    def _with_agents(self, step: Step) -> Step:
        before, after, is_over = step.obs.observations, step.next_obs, step.terminated or step.truncated
        infos = {str(name): info for name, info in (step.whole_info or {}).items()}
        appraisals: Any = step.appraisal or {}
        agents = {
            (name := self.group.agents[slot]): step._replace(
                obs=before[slot],
                action=action,
                reward=after.rewards[slot],
                next_obs=after.observations.get(slot, before[slot]),
                terminated=slot in after.terminated,
                truncated=slot not in after.terminated and (is_over or slot in {*after.ended, *after.gone}),
                whole_info=infos.get(name),
                appraisal=appraisals.get(slot),
            )
            for slot, action in step.action.items()
            if slot in after.rewards
        }
        late = {self.group.agents[slot]: reward for slot, reward in after.late_rewards.items()}
        first = next(iter(agents.values()))
        return step._replace(
            obs=first.obs, action=first.action, next_obs=first.next_obs, agents=agents, late_rewards=late
        )
