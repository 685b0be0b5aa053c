"""The DataModule for several agents that share one policy."""

from typing import Any, Literal

from lightning_rl.data.env_data import EnvData
from lightning_rl.data.mixed_log import READING_SETTINGS
from lightning_rl.data.run_data import EnvChoice
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.online import RolloutStream
from lightning_rl.envs.making import EnvRecipe, WrapperChoice
from lightning_rl.envs.spaces.slot import slot_in
from lightning_rl.envs.teams.recipe import TeamRecipe
from lightning_rl.envs.teams.slots import TeamGroup
from lightning_rl.utils.errors import InputError


class MultiAgentData(EnvData):
    """Learn one policy for all the agents of a PettingZoo parallel env. A return is the mean of theirs."""

    dropped_settings = ("vectorized", "backend_defaults", "dataset_share", *READING_SETTINGS)

    env: EnvChoice | None = None
    """The function or class that makes a PettingZoo parallel env, also as `module:name`."""
    wrappers: tuple[WrapperChoice, ...] = ()
    """Wrappers of parallel envs, innermost first: `module:Name`, alone or as `{module:Name: {argument: value}}`."""
    agent_ids: bool = True
    """Show the policy which agent it acts for, so that agents can take different roles."""
    sum_rewards: bool = False
    """Each agent learns from the sum of all agents' rewards, in place of its own. Logged returns stay as they are."""
    global_state: Literal["auto", "observations"] = "auto"
    """What MAPPO's critic sees. `auto` is the env's `state()` if it has one, and else all agents' observations."""

    def recipe_for(self, env: EnvChoice, kwargs: dict[str, Any] | None, *, batched: bool = False) -> EnvRecipe:
        plain = super().recipe_for(env, kwargs)
        return TeamRecipe(**vars(plain), numbered=self.agent_ids, uses_env_state=self.global_state == "auto")

    def require_used_by(self, stream: Stream, algorithm: str) -> None:
        if not isinstance(stream, RolloutStream):
            raise InputError(f"{algorithm} cannot train several agents. Use an on-policy algorithm: MAPPO or PPO.")

    def _group(self, recipe: EnvRecipe, count: int) -> TeamGroup:
        slot = slot_in(self.spaces()[0])
        fields: dict[str, Any] = vars(super()._group(recipe, count)) | {"slots": len(slot.agents)}
        return TeamGroup(**fields, agents=slot.agents, state_size=slot.state_size, sums_rewards=self.sum_rewards)
