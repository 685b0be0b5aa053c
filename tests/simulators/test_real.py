"""The real simulators, where they are installed. Each compiles for half a minute or more."""

from contextlib import closing

import numpy as np
import pytest
import torch

from lightning_rl import EnvData, load
from tests.helpers import curves, run_cli

SMALL = "--model", "PPO", "--model.rollout_steps", 6, "--model.hidden", "[8]", "--data.num_envs", 4


def succeed(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def test_mjlabs_go1_trains_logs_resumes_and_exports_its_actor():
    pytest.importorskip("mjlab")
    onnxruntime = pytest.importorskip("onnxruntime")
    env = "--data.env", "mjlab:Mjlab-Velocity-Flat-Unitree-Go1", "--data.max_episode_steps", 5
    succeed("fit", *SMALL, *env, "--data.steps", 24, "--data.eval_episodes", 2, "--out", "run")
    assert "episodes start again" in succeed("fit", "--ckpt_path", "run", "--data.steps", 48).err
    assert {"Episode_Reward/track_linear_velocity", "Curriculum/command_vel/lin_vel_x_max"} <= curves("run").keys()
    assert load("run/checkpoints/last.ckpt").provenance.trained_on["simulator"]["clock"] == 12
    succeed("export", "--ckpt_path", "run", "--out", "go1.onnx")
    session, obs = onnxruntime.InferenceSession("go1.onnx"), np.random.rand(1, 48).astype(np.float32)
    [actions] = session.run(["actions"], {"obs": obs})
    np.testing.assert_allclose(actions, load("run").policy()({"actor": obs}), atol=1e-5)
    metadata = session.get_modelmeta().custom_metadata_map
    for name in ("joint_names", "joint_stiffness", "joint_damping", "default_joint_pos", "action_scale"):
        assert len(metadata[name].split(",")) == 12
    assert metadata["observation_sizes"] == "3,3,3,12,12,12,3"


def test_playground_keeps_last_observations_draws_new_starts_and_restores_its_state():
    pytest.importorskip("mujoco_playground")
    data = EnvData("playground:CartpoleBalance", num_envs=4, max_episode_steps=3)
    with closing(data.recipe.make(4, trains=True)) as env:
        first, push = env.reset(seed=0)[0], torch.ones(4, 2)[:, :1]
        before = env.step(push)[0]
        state = env.unwrapped.state_dict()
        env.step(push)
        obs, _, terminated, truncated, info = env.step(push)
        assert truncated.all() and not terminated.any()
        assert (info["final_obs"][:, 3] > before[:, 3]).all()  # the cart has gained speed
        assert obs[:, 3].abs().max() < 0.1 and (obs != first).any(dim=1).all()
        assert "reward/upright" in env.unwrapped.terms.take()
        env.unwrapped.load_state_dict(state)
        env.step(push)
        assert torch.equal(env.step(push)[0], obs)
