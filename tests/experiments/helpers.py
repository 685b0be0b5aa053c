import json
import time
from pathlib import Path

import psutil

from lightning_rl.utils.config_files import dump_yaml


def write_config(name="small.yaml", algorithm="PPO", **settings):
    model = {"class_path": algorithm, "init_args": {"hidden": [8], "rollout_steps": 50, "passes": 1} | settings}
    data = {"env": "tests.experiments.envs:Steered-v0", "steps": 200, "eval_every": 50, "eval_episodes": 2}
    Path(name).write_text(dump_yaml({"model": model, "data": data, "window": 5, "checkpoint_every": 100}))
    return name


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def crawling(count):
    """The processes that the file `slow` holds up, once there are this many."""
    wait_for(lambda: len(list(Path().glob("pid_*"))) >= count)
    return [psutil.Process(int(path.name[4:])) for path in Path().glob("pid_*")]


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
