"""A model for several teams has no networks itself. It holds an ordinary model of its own class for each team."""

from typing import Any

from gymnasium import Space

from lightning_rl.model.input_form import InputForm
from lightning_rl.model.optimizer_set import OptimizerSet
from lightning_rl.networks.normalizers import Preprocessor
from lightning_rl.spaces.actions import actions_of
from lightning_rl.spaces.kinds import Teams, slot_in
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError, reworded, suggest


def build_teams(model: Any, observed: Any, acted: Any) -> None:
    model.observations = model.env_observations = Observations(observed)
    model.actions, model.optimizer_set = actions_of(acted), OptimizerSet(model)
    model.preprocessor, model.reward_scaler = Preprocessor(model.observations, normalize=False), None
    for name, space in observed.items():
        member = type(model)(**{setting: model.as_written(setting) for setting in model.setting_types})
        member.team_name, member.part_descriptions = name, model.part_descriptions
        member.warm_start_record = model.warm_start_record
        keys = [key for key in model.input_form.privileged if key in space.spaces]
        member.input_form = InputForm(**model.input_form.teams.get(name, {"privileged": keys}))
        with reworded(InputError, f"For the team {name}: "):
            member.build_for(space, acted[name])
        member.acting.on_host, model.team_agents[name] = model.acting.on_host, member
        model.add_module(f"team:{name}", member)
        model.optimizer_set.add(member.optimizer_set.members)
    model.is_built = True


def find_team(observed: Space[Any], name: str | None) -> str:
    """The name of a team, from that or from the name of one of its agents."""
    if not isinstance(observed, Teams):
        raise InputError(f"There is no team {name!r}: this agent has one policy.")
    if name is None:
        raise InputError(f"There is a policy for each team. Name one with --team: {', '.join(observed)}.")
    known = {agent: team for team in observed for agent in slot_in(observed[team]).agents}
    known |= {team: team for team in observed}
    if name not in known:
        raise InputError(f"There is no team {name!r}.{suggest(name, known) or f' The teams are {list(observed)}.'}")
    return known[name]
