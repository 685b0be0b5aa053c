"""An agent's opponents in a game, and what its evaluation there adds to the usual figures."""

import warnings
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from gymnasium import Space

from lightning_rl.acting.exploitability import exploitability, is_small
from lightning_rl.acting.matches import Contender, Match
from lightning_rl.acting.player import PlayPlan
from lightning_rl.acting.rules import Rule, RulePolicy
from lightning_rl.acting.shared_policy import TeamsPolicy
from lightning_rl.data.collection.opponents import Opponents, Snapshots
from lightning_rl.envs.checking import ObservationCheck
from lightning_rl.envs.games.group import PAST, GameGroup, is_past
from lightning_rl.envs.games.open_spiel import OpenSpielEnv
from lightning_rl.envs.layers import layers_of
from lightning_rl.model.chance import Chance
from lightning_rl.model.model import Model
from lightning_rl.model.rebuilding import fitted_weights, rebuild, without_targets
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.opening import RANDOM, imported, is_saved, open_checkpoint
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.steps import Step
from lightning_rl.spaces.actions import actions_of
from lightning_rl.spaces.kinds import Masked, Slot, has_slots, nature_in, slot_in, teams_in
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError, reworded

MOST_POSITIONS = {"eval": 20_000, "test": 400_000}  # of a game whose exploitability is worked out
Spaces = tuple[Space[Any], Space[Any]]


def contender_of(model: Model, *, explore: bool = False) -> Contender:
    return Contender(partial(model.playing_policy, explore=explore), explore or model.samples_moves)


def chance_in(group: GameGroup) -> Contender:
    return _opened(group, RANDOM, RANDOM)


def training_opponents(model: Model, data: Any) -> Opponents:
    """For one team's agent."""
    group = data.training_envs
    named = {
        name: _opened(group, name, each, alike=True) for name, each in group.opponents.items() if not is_past(each)
    }
    keeps_past = any(map(is_past, (*(data.opponents or ()), *(data.eval_opponents or ()))))
    return Opponents(group, named, Snapshots(partial(_frozen, model)) if keeps_past else None)


def require_opponents(model: Model, data: Any) -> None:
    """Open those of evaluation, so that a mistake shows before training."""
    if data.env is None or not data.eval_episodes or not isinstance(group := data.evaluation_envs(1), GameGroup):
        return
    for name, choice in group.opponents.items():
        if not is_past(choice):
            _opened(group, name, choice)
        elif not isinstance(data.training_envs, GameGroup):
            raise InputError(f"In a parallel env, eval_opponents can name {PAST} only if `opponents` does.")
    if (nature := nature_in(group.spaces[0])).hides and nature.utility == "zero_sum" and not model.learns_to_mix:
        warnings.warn(
            f"{type(model).__name__} learns one move for each observation. Where a game hides something, opponents "
            "can exploit that. PPO learns to mix its moves.",
            stacklevel=1,
        )


def play_games(
    model: Model, group: GameGroup, check: ObservationCheck, run: Progress, plan: PlayPlan, seed: int
) -> Generator[Step]:
    named = group.opponents.items()
    opponents = {name: _past_of(model) if is_past(each) else _opened(group, name, each) for name, each in named}
    match = Match(replace(group, count=1, subprocesses=False), check, run, plan, seed, chance_in(group))
    return match.play(contender_of(model, explore=plan.explore), opponents)


def require_seatable(model: Model, spaces: Spaces) -> None:
    """Its teams may be others than the learner's, if each agent's own spaces agree."""
    if not all(map(has_slots, teams_in(model.observations.space).values())):
        raise InputError("It was trained alone, and not with MultiAgentData.")
    for team, part in teams_in(spaces[0]).items():
        for name in slot_in(part).agents:
            member = model.team(name) if model.team_agents else model
            trained = slot_in(member.observations.space)
            if trained.numbered and name not in trained.agents:
                raise InputError(f"It was trained for {', '.join(trained.agents):.200}, and knows no {name}.")
            shown: Any = Slot(slot_in(part).own, trained.agents, numbered=trained.numbered)
            member.fit_to_spaces(
                Masked(shown, part.size) if isinstance(part, Masked) else shown,
                spaces[1][team] if team else spaces[1],  # type: ignore[index]
            )


def game_results(
    model: Model, group: GameGroup, episodes: Sequence[Episode], prefix: str, *, is_ranked: bool
) -> dict[str, float]:
    """As TensorBoard tags. Where a run has no opponent to be ranked by, a best response is a better one than chance."""
    results = {
        f"{prefix}/return/{name}": fmean(each.total_reward for each in own)
        for name, own in by_opponent(group, episodes).items()
    }
    if (found := exploitability_in(group, model, MOST_POSITIONS[prefix])) is not None:
        results[f"{prefix}/exploitability"] = found
        if prefix == "eval" and not is_ranked:
            results |= {"eval/return": -found, "eval/return_std": 0.0}
    return results


def by_opponent(group: GameGroup, episodes: Sequence[Episode]) -> dict[str, list[Episode]]:
    found: dict[str, list[Episode]] = {}
    for episode in episodes if (pairings := group.pairings) else ():
        found.setdefault(pairings[episode.step % len(pairings)][0], []).append(episode)
    return found


def exploitability_in(group: GameGroup, model: Model, most_positions: int) -> float | None:
    """None unless the game is a small one of OpenSpiel's, as it comes, and the policy's chances can be read."""
    recipe, policy = group.recipe, model.playing_policy(explore=False, seed=0)
    remembers = any(each.memory_size for each in (model, *model.team_agents.values()))
    is_plain = recipe.action_masks and not (recipe.wrappers or recipe.max_episode_steps or group.scenarios)
    if remembers or isinstance(policy, RulePolicy) or len(group.agents) < 2 or not (is_plain and group.takes_turns):
        return None
    with closing(recipe.make()) as env:
        *_, bare = layers_of(env)
        if not (isinstance(bare, OpenSpielEnv) and is_small(bare, most_positions)):
            return None
        return exploitability(bare, policy, 2 * most_positions, samples=model.samples_moves)


def _opened(group: GameGroup, name: str, choice: Any, *, alike: bool = False) -> Contender:
    """Each is read once, so that a run which is still being trained stays the same opponent.

    One that is `alike` has the learner's teams, and so can act on its packed observations.
    """
    key, spaces = choice if isinstance(choice, str | Path) else id(choice), group.spaces
    with reworded(InputError, f"The opponent {name} cannot play. "):
        if (source := group.opened.get(key)) is None:
            source = group.opened[key] = _open(name, choice, spaces)
        if isinstance(source, Rule):
            observations, actions = Observations(spaces[0]), actions_of(spaces[1])
            return Contender(lambda seed: RulePolicy(source, observations, actions))
        require_seatable(source, spaces)
        if alike and _rosters(source.observations.space) != _rosters(spaces[0]):
            raise InputError("In training, it must have the same `teams` and `agent_ids` as the learner.")
    return contender_of(source)


def _rosters(observed: Space[Any]) -> dict[str, Any]:
    return {team: (slot_in(part).agents, slot_in(part).numbered) for team, part in teams_in(observed).items()}


def _open(name: str, choice: Any, spaces: Spaces) -> Model | Rule:
    if isinstance(choice, Model):
        choice.policy()  # refuses one that has none
        return choice
    if is_saved(choice):
        checkpoint = open_checkpoint(choice)
        model = rebuild(checkpoint[SECTION], Model)
        model.load_state_dict(fitted_weights(model, checkpoint["state_dict"]))
        model.policy()
        return model
    if choice != RANDOM:
        return Rule(imported(choice) if isinstance(choice, str) else choice, name)
    chance = Chance()
    chance.build_for(*spaces)
    return chance


def _frozen(model: Model, weights: dict[str, Any] | None) -> Model:
    """A copy that acts as the model does now, or did with these weights, normalisers included."""
    copy = rebuild(model.describe(), Model, **{name: model.as_written(name) for name in model.setting_types})
    copy.load_state_dict(fitted_weights(copy, without_targets(model) if weights is None else weights))
    return copy


def _past_of(agent: Any) -> Contender:
    if getattr(agent, "run", None) is None:
        raise InputError(f"{PAST} is an opponent only while a run trains. Name an earlier checkpoint in its place.")
    teams = {
        name: each.run.stream.collector.opponents.snapshots for name, each in (agent.team_agents or {"": agent}).items()
    }

    def make_policy(seed: int) -> Any:
        chosen = {name: own.kept[own.offered[seed % len(own.offered)]] for name, own in teams.items()}
        policies = {name: each.playing_policy(explore=False, seed=seed) for name, each in chosen.items()}
        return TeamsPolicy(policies) if agent.team_agents else policies[""]

    return Contender(make_policy, agent.samples_moves)
