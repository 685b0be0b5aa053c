"""Ways to run the library quietly, shared by the tests."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lightning_rl import DQN, TD3, EnvData
from lightning_rl.cli.main import main
from lightning_rl.data.batches import TRANSITION_COLUMNS, Rows
from lightning_rl.data.replay.pipeline import Chooser, Pipeline
from lightning_rl.runs.checkpoint import read_checkpoint

ROOT = Path(__file__).parent.parent
TINY = {
    "hidden": [8, 8],
    "trunk": [8],
    "teacher": "random",
    "batch_size": 8,
    "warmup_steps": 20,
    "update_every": 10,
    "updates": 4,
    "rollout_steps": 10,
    "passes": 2,
    "target_every": 30,
    "copy_every": 4,
    "hypothesis_size": 4,
    "hypothesis_hidden": [8],
    "dynamics_hidden": [8],
    "tdm_steps": 130,
    "tdm_warmup_steps": 20,
    "tdm_hidden": [8],
    "tdm_dynamics_hidden": [8],
    "tdm_batch_size": 8,
}


def tiny(kind, **settings):
    """An agent of this class that trains in a blink."""
    return kind(**{name: value for name, value in TINY.items() if name in kind.setting_types} | settings)


def trainer_for(folder=None, **options):
    """With a folder, the run's files go there; without, it has no logger and no checkpoints."""
    quiet = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
    if folder is None:
        return Trainer(**quiet | {"logger": False, "enable_checkpointing": False} | options)
    return Trainer(**quiet | {"logger": TensorBoardLogger(folder, name="", version="")} | options)


def fit(agent, data, folder=None, *, seed=0, ckpt_path=None, **options):
    seed_everything(seed, verbose=False)
    trainer_for(folder, **options).fit(agent, data, ckpt_path=ckpt_path)
    return agent


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_cli(*arguments):
    """Run `lightning-rl` in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            if isinstance(stop.code, str):
                return Outcome(1, out.getvalue(), err.getvalue() + stop.code)
            return Outcome(stop.code or 0, out.getvalue(), err.getvalue())
    return Outcome(0, out.getvalue(), err.getvalue())


def start_cli(*arguments, **options):
    """Start `lightning-rl` as a process of its own, which can import `tests.toy_envs`."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "lightning_rl", *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def assert_same_weights(ours, theirs):
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if not torch.equal(ours[name], theirs[name])] == []


def assert_same_run(ours, theirs):
    """Two run folders hold the same final weights, best weights and tables."""
    for name in ("last.ckpt", "best.ckpt"):
        assert_same_weights(*(read_checkpoint(Path(run, "checkpoints", name))["state_dict"] for run in (ours, theirs)))
    for name in ("episodes.csv", "evaluations.csv"):
        assert Path(ours, name).read_text() == Path(theirs, name).read_text()


def curves(folder):
    """{tag: [(step, value), ...]} as TensorBoard shows them."""
    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def rows_of(*columns, envs=1, **more):
    """Rows from the columns of a transition, in their usual order. The envs take turns."""
    rows = Rows(zip(TRANSITION_COLUMNS, columns, strict=True), **more)
    return Rows({"env": torch.arange(rows.count) % envs, "end": torch.zeros(rows.count, dtype=torch.bool)} | rows)


def buffer_for(capacity, observation_space, action_space, envs=1, n_step=1):
    """An empty replay buffer, as an agent would make it."""
    agent = tiny(TD3 if isinstance(action_space, Box) else DQN, buffer_size=capacity, n_step=n_step, encoder="mlp")
    agent.build_for(observation_space, action_space)
    return agent.make_stream(EnvData("CartPole-v1", num_envs=envs)).buffer


class Given(Chooser):
    def __init__(self, positions):
        self.positions = np.array(positions)

    def choose(self, source, batches, size, random):
        return self.positions


def assembled(buffer, positions, *stages):
    return Pipeline(Given(positions), stages).sample(buffer, 1, len(positions), None)


def sampled(agent, *positions):
    """These rows of replay, as the agent's stages put them together."""
    return assembled(agent.run.stream.buffer, positions, *agent.run.stream.pipeline.stages)


class AtStep(Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_train_batch_end(self, trainer, agent, *_):
        if agent.progress.steps == self.step:
            self.action(agent)
