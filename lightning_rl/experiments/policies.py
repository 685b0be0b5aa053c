"""Finding a policy by the name that a user gives it, and playing it on a data module's evaluation episodes."""

import importlib
import re
from contextlib import closing
from pathlib import Path
from typing import Any

from lightning_rl.acting.player import PlayPlan
from lightning_rl.acting.rules import Rule
from lightning_rl.agent.agent import Agent
from lightning_rl.algorithms.random_baseline import HandWritten, RandomBaseline
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.experiments.saved_runs import open_checkpoint
from lightning_rl.runs.checkpoint import find_checkpoint
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.steps import finished_episodes
from lightning_rl.utils.errors import FAULTS, InputError, describe_exception, suggest
from lightning_rl.utils.paths import as_path, is_remote

RANDOM = "random"


def is_saved(policy: Any) -> bool:
    """Whether it names a file or a folder. A folder called random is written ./random."""
    if isinstance(policy, Path) or is_remote(policy):
        return True
    return isinstance(policy, str) and policy not in (RANDOM, "") and as_path(policy).exists()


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
    return RandomBaseline() if policy == RANDOM else HandWritten().following(Rule(_imported(policy), policy))


def name_of(policy: Any) -> str:
    return (
        str(policy)
        if isinstance(policy, str) or is_saved(policy)
        else getattr(policy, "__name__", type(policy).__name__)
    )


def play_episodes(policy: Any, data: RunData, episodes: int | None = None, seed: int | None = None) -> list[Episode]:
    """Whole episodes in the data's evaluation env, in order. By default they are those of its evaluations."""
    agent = find_policy(policy)
    plan = PlayPlan(data.episodes_to_play(episodes, data.eval_episodes or 10), seed, wants_steps=False)
    agent.provenance.fit_to_play(data)
    with closing(agent.evaluator.play(data.evaluation_envs(plan.envs_wanted), plan)) as steps:
        return finished_episodes(steps)


def _imported(name: str) -> Any:
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py"):
        spelling = f"{Path(module).stem}:{attribute}"
        raise InputError(f"Name the module and not its file: {spelling}, from the folder that holds it.")
    if not (re.fullmatch(r"\w[-\w.]*", module) and attribute.isidentifier()):
        neighbours = [RANDOM, *map(str, Path(name).parent.glob("*"))]
        raise InputError(
            f"There is no policy {name!r}: it is not a run, a checkpoint, module:name or {RANDOM}."
            f"{suggest(name, neighbours)}"
        )
    allow_local_imports()
    try:
        found = importlib.import_module(module)
    except FAULTS as error:
        is_missing = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        reason = f"work from the folder that holds {module}" if is_missing else describe_exception(error)
        raise InputError(f"Cannot import the policy {name}: {reason}.") from error
    if not hasattr(found, attribute):
        raise InputError(f"The module {module} has no policy {attribute!r}.{suggest(attribute, vars(found))}")
    return getattr(found, attribute)
