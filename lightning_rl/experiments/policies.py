"""Opening what a user names as a policy: a saved run with its classes and its evaluation env, a rule, or `random`."""

import importlib
import re
import sys
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from lightning_rl.acting.player import PlayPlan
from lightning_rl.acting.rules import Rule
from lightning_rl.agent.agent import Agent
from lightning_rl.algorithms.random_baseline import HandWritten, RandomBaseline
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.batched.recipe import backend_of, can_be_batched
from lightning_rl.envs.making import allow_local_imports
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.folder import RunPaths
from lightning_rl.runs.steps import finished_episodes
from lightning_rl.runs.trust import TRAINING_CODE, Code, named_code, require_trusted
from lightning_rl.utils.errors import FAULTS, InputError, describe_exception, suggest
from lightning_rl.utils.opening import with_credentials
from lightning_rl.utils.paths import as_path, is_remote

ENV_SETTINGS = ("env", "env_kwargs", "wrappers", "max_episode_steps", "log_info", "eval_seed", "eval_scenarios")
ENV_SETTINGS += ("cost_limits",)
OWN_CLASSES = ("model", "model.encoder", "model.extractor")
TEAM_SETTINGS = ("agent_ids", "global_state")

RANDOM = "random"


def run_of(path: str | Path) -> Path:
    """The folder of the run that a checkpoint lies in, or else the checkpoint itself."""
    paths = RunPaths.around(checkpoint := find_checkpoint(path))
    return paths.root if paths and paths.config.is_file() else checkpoint


def _code_in(section: dict[str, Any]) -> list[Code]:
    saved = section["data"] or {"settings": {}}
    data = saved["settings"] | {"env": saved["settings"].get("env") or saved.get("env")}
    return named_code({"model": {"class_path": section["algorithm"], "init_args": section["settings"]}, "data": data})


def require_trusted_data(path: str | Path, section: dict[str, Any], settings: dict[str, Any]) -> None:
    """Before some `settings` of the run's data are handed to the parser or to a DataModule."""
    used, whole = {code.name for code in named_code({"data": settings})}, _code_in(section)
    needed = [code for code in whole if code.name in used and code.option.startswith("data")]
    require_trusted(run_of(path), needed, whole)


def open_checkpoint(path: str | Path) -> dict[str, Any]:
    """Read it, and import the algorithm and the networks that it names, if the run is trusted."""
    checkpoint = read_checkpoint(path)
    section = checkpoint[SECTION]
    whole = [code for code in _code_in(section) if code.option.removeprefix("model.") not in TRAINING_CODE]
    # An algorithm or a network that this process has imported already, someone has chosen to run.
    chosen = [code for code in whole if code.option in OWN_CLASSES and code.module in sys.modules]
    needed = [code for code in whole if code.option.startswith("model") and code not in chosen]
    require_trusted(run_of(path), needed, whole)
    section["settings"] = with_credentials(section["settings"])
    allow_local_imports()
    for module in filter(None, (code.module for code in needed)):
        try:
            importlib.import_module(module)
        except FAULTS as error:
            raise InputError(
                f"The run needs the module {module}; work from the folder that holds it. {describe_exception(error)}"
            ) from error
    return checkpoint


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
    if (masks := settings.get("action_masks", False)) != "auto":  # for a rule that plays in the run's place
        chosen["action_masks"] = masks
    if settings.get("vectorized") or backend_of(settings.get("env")):
        # The size of a batch decides its episodes, so an evaluation is repeated only with the same.
        chosen |= {name: settings[name] for name in ("vectorized", "num_envs") if name in settings}
        if settings.get("vectorized") and settings.get("backend_defaults", True) and given_env is None:
            chosen["backend_defaults"] = True
    if given_env is not None and given_env != chosen.pop("env", None):
        for name in ("env_kwargs", "eval_scenarios", "vectorized", "num_envs"):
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
