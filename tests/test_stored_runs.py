"""What users stored with a release still opens.

`python -m tests.test_stored_runs` stores the runs that the present format version lacks. It never rewrites one.
"""

import contextlib
import csv
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict

import lightning_rl
from lightning_rl import PPO, EnvData, load
from lightning_rl.cli.main import main
from lightning_rl.runs.config import FORMAT_VERSION
from tests.helpers import TINY, fit, run_cli, tiny
from tests.stacks.helpers import stacked

STORED = Path(__file__).resolve().parent / "released"
PRESENT = STORED / f"format_{FORMAT_VERSION}"
DISCRETE = ["--data.env", "CartPole-v1"]
AGENTS = ["--data", "MultiAgentData", "--data.env"]
# Where Pendulum does not do. DQN's run holds a CNN, and frames in replay.
OPTIONS = {
    "PPO": DISCRETE,
    "DAC": DISCRETE,
    "CQL": DISCRETE,
    "BTR": DISCRETE,
    "PQN": DISCRETE,
    "MAPPO": [*AGENTS, "mpe2.simple_spread_v4:parallel_env"],
    "DQN": [
        *("--data.env", "lightning_rl/FourRooms-v0", "--data.env_kwargs", "{cell_pixels: 1}"),
        *("--data.wrappers", "[RenderedObservation]", "--model.encoder", "{name: cnn, layers: [[2, 3, 2]]}"),
    ],
    "VAE": ["--model.latent_size", 2],
}
# What no algorithm's defaults reach. The name starts with the algorithm's.
MEMORY = ["--model.recurrent", 4, "--model.recurrent_steps", 4]
TAXI = ["--data.env", "Taxi-v4", "--model.hidden", "[2]"]
SHOP = ["--data.env", "examples.inventory:Inventory", "--data.cost_limits", "{lost/demand: 1, demand: at least 9}"]
FEATURES = {
    "PPO-masks": [*TAXI, "--data.action_masks", "true"],
    "DQN-masks": [*TAXI, "--data.action_masks", "true"],
    "DQN-unmasked": [*TAXI, "--data.action_masks", "false"],
    "PPO-memory": [*DISCRETE, *MEMORY],
    "SAC-memory": ["--data.env", "Pendulum-v1", *MEMORY],
    "DQN-memory-priorities": [*DISCRETE, *MEMORY, "--model.prioritized", 0.6],
    "DQN-hindsight": ["--data.env", "lightning_rl/BitFlipping-v0", "--model.hindsight", 2, "--model.n_step", 2],
    "TD3-priorities": ["--data.env", "Pendulum-v1", "--model.prioritized", 0.6],
    "TD3-warm-start": ["--data.env", "Pendulum-v1", "--init_from", "start/BC", "--model.critic_warmup", 50],
    "MAPPO-observations": [*OPTIONS["MAPPO"], "--data.global_state", "observations"],
    "MAPPO-teams": [*AGENTS, "mpe2.simple_speaker_listener_v4:parallel_env"],
    "PPO-game": [*AGENTS, "openspiel:kuhn_poker", "--data.opponents", "[past, random]"],
    "PPO-limits": SHOP,
    "SAC-limits": SHOP,
    "SAC-stacked": ["--data.env", "Pendulum-v1"],
}
CASES = [*lightning_rl.ALGORITHMS, *FEATURES]


def outputs(agent, obs):
    """An agent's actions, or what a pretrained model makes of the inputs."""
    if agent.team_agents:
        return agent.policy()(obs, agent="listener_0")
    if isinstance(agent, lightning_rl.MAPPO):
        return agent.policy()(obs, agent="agent_1")
    if agent.observations.layout.mask == 2:  # poker, whose policy samples
        return agent.policy(seed=0)(obs, agent="player_1", action_mask=np.ones((len(obs), 2), bool))
    if agent.observations.layout.mask:
        return agent.policy()(obs, action_mask=np.arange(6) != obs[:, None] % 6)
    if isinstance(space := agent.observations.space, Dict):
        return agent.policy()(dict.fromkeys(space, obs))
    if agent.has_policy:
        return agent.policy(seed=0)(obs)
    inputs = torch.tensor(obs).float()
    with torch.no_grad():
        if isinstance(agent, lightning_rl.VAE):
            return agent.reconstruct(inputs[:, None] / 255).numpy()
        return torch.cat(agent.dynamics.encode(inputs, inputs[:, :1]), dim=-1).numpy()


@pytest.mark.parametrize(
    "stored", sorted(STORED.glob("format_*/*/")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_a_stored_run_loads_acts_and_resumes(stored):
    run = Path(shutil.copytree(stored, "run"))
    with np.load(run / "acted.npz") as acted:
        np.testing.assert_allclose(outputs(load(run), acted["obs"]), acted["action"], atol=1e-5)
    tables = {name: (run / name).read_text() for name in ("episodes.csv", "evaluations.csv")}
    dataset = ["--data.dataset", run / "log.npz"] if (run / "log.npz").exists() else []
    trust = ["--trust"] * ("MAPPO" in stored.name or "limits" in stored.name)
    outcome = run_cli("fit", "--resume", run, "--data.steps", 200, *dataset, *trust)
    assert outcome.status == 0, outcome.err
    assert "Resuming at step 100" in outcome.err
    assert load(run / "checkpoints/last.ckpt").progress.steps == 200
    assert all((run / name).read_text().startswith(table) for name, table in tables.items())


@pytest.mark.parametrize("stored", sorted(STORED.glob("format_*/*-stacked")), ids=lambda path: path.parent.name)
def test_a_stored_run_resumes_in_a_stack(stored):
    shutil.copytree(stored, "run")
    stacked(run=lambda _: main(["fit", "--resume", "run", "--data.steps", "200"]))
    assert load("run/checkpoints/last.ckpt").progress.steps == 200


def test_a_setting_that_is_newer_than_a_run_counts_as_its_default():
    run = Path(shutil.copytree(STORED / "format_1/TD3", "out/seed_0"))
    assert "noise_correlation" not in (run / "config.yaml").read_text()
    trials = ["trials", "--config", shutil.copy(run / "config.yaml", "."), "--seeds", 0, "--out", "out"]
    assert "1 of 1 trials had already finished" in run_cli(*trials).err
    for command in (trials, ["fit", "--resume", run]):
        outcome = run_cli(*command, "--model.noise_correlation", 0.5)
        assert outcome.status == 2
        assert re.search("noise_correlation (was|from) 0", outcome.err)


def test_a_stored_run_keeps_defaults_that_have_changed():
    """On the command line, in a copy of its config, and under the program that made it."""
    former = {"scaled_reward_clip": 10, "max_grad_norm": 0.5, "advantage_memory": 0}
    for name in ("resumed", "python"):
        shutil.copytree(STORED / "format_2/PPO", name)
    assert run_cli("fit", "--resume", "resumed", "--data.steps", 120).status == 0
    assert run_cli("fit", "--config", shutil.copy("python/config.yaml", "copy.yaml"), "--out", "repeated").status == 0
    data = EnvData("CartPole-v1", steps=120, max_episode_steps=30, eval_episodes=1)
    fit(tiny(PPO), data, "python", ckpt_path="python/checkpoints/last.ckpt")
    for name in ("resumed", "repeated", "python"):
        assert load(f"{name}/checkpoints/last.ckpt").settings.items() >= former.items()
    assert data.backend_defaults
    assert all(PPO().settings[name] != former[name] for name in former)


@pytest.mark.parametrize("name", ["TD7", "FlashSAC"])
def test_a_new_run_from_stored_weights_scales_as_they_did(name):
    agent = tiny(getattr(lightning_rl, name)).init_from(STORED / "format_2" / name)
    fit(agent, EnvData("Pendulum-v1", steps=10, eval_episodes=0))
    assert not agent.normalize_obs
    assert not agent.steady_scaling


def test_stored_runs_can_be_reported(png_only):
    plain = [run for run in STORED.glob("format_[12]/*") if run.name in lightning_rl.ALGORITHMS]
    outcome = run_cli("report", *plain, "--out", "report")
    assert outcome.status == 0, outcome.err
    methods = {row["method"] for row in csv.DictReader(Path("report/runs.csv").read_text().splitlines())}
    assert methods == set(lightning_rl.ALGORITHMS) - {"TDM", "VAE", "DAgger"}


def test_the_present_format_has_a_stored_run_of_each_algorithm():
    assert {path.name for path in PRESENT.iterdir()} == set(CASES)


def store_run(case):
    name, folder = case.partition("-")[0], Path(case)
    kind, random = getattr(lightning_rl, name), np.random.default_rng(0)
    settings = [f"--model.{key}={value}" for key, value in TINY.items() if key in kind.setting_types]
    data = ["--data.steps", 100, "--data.eval_episodes", 1, "--data.max_episode_steps", 30]
    data = [*(FEATURES.get(case) or OPTIONS.get(name, ["--data.env", "Pendulum-v1"])), *data]
    folder.mkdir(parents=True)
    if issubclass(kind, lightning_rl.OfflineAgent):
        states = random.integers(256, size=(40, 8, 8), dtype=np.uint8) if name == "VAE" else random.normal(size=(40, 3))
        log = {"observations": states, "actions": random.normal(size=(40, 1)).clip(-2, 2)}
        if name == "CQL":
            log = {"observations": random.normal(size=(40, 4)), "actions": random.integers(2, size=40)}
        np.savez(folder / "log.npz", **log, rewards=random.random(40), timeouts=np.arange(40) % 10 == 9)
        data = ["--data", "OfflineData", "--data.dataset", folder / "log.npz", *data]
    words = ["fit", "--model", name, *settings, *map(str, data), "--trainer.accelerator", "cpu", "--out", case]
    if case.endswith("stacked"):
        stacked(**{case: lambda _: main(words)})
        (folder / "output.log").unlink()
    else:
        main(words)
    for litter in [*folder.glob("events.*"), folder / ".lock", folder / "hparams.yaml"]:
        litter.unlink()
    shutil.rmtree(folder / "pictures", ignore_errors=True)
    agent = load(folder)
    observations = (agent.team("listener") if agent.team_agents else agent).observations
    shape = (8, *observations.leaves[0].shape)
    obs = random.integers(256, size=shape, dtype=np.uint8) if observations.images else random.normal(size=shape)
    if case.endswith(("masks", "masked", "hindsight")):
        obs = random.integers(2 if case.endswith("hindsight") else 500, size=shape)
    np.savez(folder / "acted.npz", obs=obs, action=outputs(agent, obs))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # no path of the checkout is recorded
        shutil.copytree(STORED / "format_2/BC", "start/BC")
        for case in CASES:
            if not (PRESENT / case).exists():
                store_run(case)
                shutil.copytree(case, PRESENT / case)
