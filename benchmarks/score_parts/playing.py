"""Playing a run's last and best checkpoints on the same fresh episodes."""

import json
from pathlib import Path
from typing import Any

import gymnasium

from lightning_rl import EnvData, MultiAgentData, load
from lightning_rl.acting.player import PlayPlan
from lightning_rl.data.mixed_log import READING_SETTINGS
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.files import write_text

EPISODES = 20
# Every other setting is kept, so a new one that changes the task needs no entry here.
LEFT_OUT = (*READING_SETTINGS, "eval_seed", "eval_scenarios")  # a log is not needed, and those episodes are not fresh

Means = dict[str, float]


def task_of(settings: dict[str, Any]) -> EnvData:
    """The env that a run evaluates in, with the time limit that it is registered with, if there is one."""
    kind = MultiAgentData if "agent_ids" in settings else EnvData
    kept = {name: value for name, value in settings.items() if name in kind.setting_types and name not in LEFT_OUT}
    spec = gymnasium.registry.get((kept.get("eval_env") or kept["env"]).rpartition(":")[2])
    return kind(**kept | ({"max_episode_steps": None} if spec and spec.max_episode_steps else {}))


def score(run: Path) -> dict[str, Means] | None:
    """The means of the `last` checkpoint and of the `best`. None without a policy, or an env to play in."""
    paths, result, steps = RunPaths(run), run / "score.json", read_summary(run)["steps"]
    saved = json.loads(result.read_text()) if result.exists() else {}
    if saved.get("steps") != steps or "means" not in saved:
        settings = read_yaml(paths.config)["data"]["init_args"]
        agents = {"last": load(paths.last), "best": load(paths.best)}
        if not (agents["last"].has_policy and settings["env"]):
            return None
        data = task_of(settings)
        data.test_plan = PlayPlan(EPISODES)
        saved = {"steps": steps, "means": {name: agent.evaluator.test(data) for name, agent in agents.items()}}
        write_text(result, json.dumps(saved))
    return saved["means"]
