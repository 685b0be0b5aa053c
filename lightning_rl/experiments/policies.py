"""From what a user names as a policy to an agent, its evaluation env and its episodes."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from lightning_rl.acting.familiarity import Tally
from lightning_rl.acting.player import PlayPlan
from lightning_rl.acting.rules import Rule
from lightning_rl.agent.agent import Agent
from lightning_rl.algorithms.random_baseline import HandWritten, RandomBaseline
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.batched.recipe import backend_of, can_be_batched
from lightning_rl.envs.games.group import PAST
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.opening import RANDOM, imported, is_saved, name_of, open_checkpoint, require_trusted_data
from lightning_rl.runs.steps import finished_episodes
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import left_out

ENV_SETTINGS = (
    "env",
    "env_kwargs",
    "wrappers",
    "max_episode_steps",
    "log_info",
    "eval_seed",
    "eval_scenarios",
    "cost_limits",
)
TEAM_SETTINGS = ("agent_ids", "global_state")


def saved_env(path: str | Path, given_env: str | None = None, named: Collection[str] = ()) -> dict[str, Any]:
    """The run's evaluation env, as a config's `data`, for a caller that goes on to set the settings in `named`."""
    section = read_checkpoint(path)[SECTION]
    saved = section["data"] or {"kind": "", "settings": {}}
    settings = saved["settings"] | {
        name: saved["settings"][f"eval_{name}"]
        for name in ("env", "env_kwargs")
        if saved["settings"].get(f"eval_{name}") is not None
    }
    settings["env"] = settings.get("env") or saved.get("env")
    chosen = {name: settings[name] for name in ENV_SETTINGS if settings.get(name) not in (None, [], {})}
    if settings.get("action_limit"):
        chosen["action_limit"] = settings["action_limit"]
    # Snapshots and Python objects were only in the run.
    named_ones = (settings.get(name) or () for name in ("eval_opponents", "opponents"))
    if opponents := [each for each in next(filter(None, named_ones), ()) if each != PAST and not left_out(each)]:
        chosen["eval_opponents"] = opponents
    if (masks := settings.get("action_masks", False)) != "auto":  # for a rule that plays in the run's place
        chosen["action_masks"] = masks
    if settings.get("vectorized") or backend_of(settings.get("env")):
        # The size of a batch decides its episodes, so an evaluation is repeated only with the same.
        chosen |= {name: settings[name] for name in ("vectorized", "num_envs") if name in settings}
        if settings.get("vectorized") and settings.get("backend_defaults", True) and given_env is None:
            chosen["backend_defaults"] = True
    if given_env is not None and given_env != chosen.pop("env", None):
        for name in ("env_kwargs", "eval_scenarios", "vectorized", "num_envs", "eval_opponents"):
            chosen.pop(name, None)  # they were another env's
    elif given_env is None and "env" not in chosen:
        raise InputError("The run had no env. Name one with --data.env.")
    chosen = {name: value for name, value in chosen.items() if name not in named or name == "env_kwargs"}
    require_trusted_data(path, section, chosen)
    if chosen.get("vectorized") and chosen.get("env") == settings.get("eval_env") is not None:
        chosen["vectorized"] = can_be_batched(chosen["env"])
        chosen["num_envs"] = chosen["num_envs"] if chosen["vectorized"] else 1
    kind = "OfflineData" if saved["kind"] == "lightning_rl.OfflineData" else "EnvData"
    if team := {name: settings[name] for name in TEAM_SETTINGS if name in settings}:
        kind, chosen = "MultiAgentData", chosen | team
    return {"class_path": f"lightning_rl.{kind}", "init_args": chosen}


def find_policy(policy: Any) -> Agent:
    """From a run folder, a checkpoint, `module:name` or `random`; in Python also an agent, or a rule itself."""
    if isinstance(policy, Agent):
        return policy
    if is_saved(policy):
        agent = Agent.from_checkpoint(open_checkpoint(policy))
        agent.provenance.loaded_from = find_checkpoint(policy)
        agent.policy()  # refuses a model that has none
        return agent
    if not isinstance(policy, str):
        return HandWritten().following(Rule(policy, name_of(policy)))
    return RandomBaseline() if policy == RANDOM else HandWritten().following(Rule(imported(policy), policy))


def play_episodes(
    policy: Any, data: RunData, episodes: int | None = None, seed: int | None = None, tally: Tally | None = None
) -> list[Episode]:
    """Whole episodes in the data's evaluation env, in order. By default they are those of its evaluations."""
    agent = find_policy(policy)
    plan = PlayPlan(data.episodes_to_play(episodes, data.eval_episodes or 10), seed, wants_steps=False, tally=tally)
    agent.provenance.fit_to_play(data)
    with closing(agent.evaluator.play(data.evaluation_envs(plan.envs_wanted), plan)) as steps:
        return finished_episodes(steps)
