import gymnasium
import numpy as np
import pytest
import torch

from lightning_rl import ALH, DDPG, TD3, EnvData
from lightning_rl.acting.player import PlayPlan
from lightning_rl.callbacks import MultiNormDiagnostics
from lightning_rl.callbacks.diagnostics.multi_norm_diagnostics import hypothesis_after, last_states, swept_values
from lightning_rl.configs import shipped_configs
from lightning_rl.envs.multi_norm import MultiNorm
from lightning_rl.utils.config_files import read_yaml
from tests.algorithms.parts import assert_near, built, fix_output, linear_critics
from tests.diagnostics.looking import pictures_of, without_drawing
from tests.helpers import assert_same_run, fit, tiny

EASY, HARD = "lightning_rl/MultiNormEasy-v0", "lightning_rl/MultiNormHard-v0"


def built_for(env, kind, **settings):
    return built(kind, env.observation_space, env.action_space, hidden=[], **settings)


def hard_run(folder, steps, callbacks, **options):
    data = EnvData(HARD, steps, eval_env=EASY, eval_every=40, eval_episodes=2, max_episode_steps=8)
    return fit(tiny(ALH, warmup_action="zero"), data, folder, callbacks=callbacks, **options)


@pytest.mark.parametrize("scaled", [False, True])
def test_the_sweep_values_the_state_that_each_move_arrives_in(scaled):
    env = MultiNorm(scaled=scaled)
    agent = built_for(env, DDPG)
    linear_critics(agent.critics, (300, 6, 300) if scaled else (1, 6, 0))  # Q = state + move
    with torch.no_grad():
        assert_near(swept_values(agent, env, None), np.arange(603) / 602.003)


def test_the_sweep_takes_the_lower_critic_and_scales_both_moves_together():
    env = MultiNorm()
    agent = built_for(env, TD3)
    linear_critics(agent.critics, (1, 0, 0), (-1, 0, 600))  # min(s, 600 − s), from −2 to 300
    with torch.no_grad():
        assert_near(swept_values(agent, env, None)[[0, 101, 301, 602]], np.array([1, 102, 301, 1]) / 302.003)


def test_alh_is_swept_with_the_hypothesis_that_the_last_step_leaves():
    env = MultiNorm()
    agent = built_for(env, ALH, hypothesis_size=2)
    fix_output(agent.row_encoder, 0, 1)
    agent.prior.data[0] = 1
    linear_critics(agent.critics, (1, 0, 0, 6, 0), (0, 0, 100, 0, 0))  # the state, capped at 100·h[1]
    *_, last = agent.evaluator.play(EnvData(HARD, max_episode_steps=2).evaluation_envs(1), PlayPlan(1, seed=0))
    with torch.no_grad():
        hypothesis = hypothesis_after(agent, last)
        assert_near(hypothesis, [[0.3827, 0.9239]], 1e-4)
        assert_near(swept_values(agent, env, hypothesis)[[51, 602]], (51 / 93.391, 1), 1e-4)


def test_the_records_of_an_agent_that_always_goes_right(tmp_path):
    class Rightwards(TD3):
        def act(self, obs, *, explore):
            return torch.ones_like(obs)

    agent = tiny(Rightwards, warmup_steps=100, warmup_action="zero")
    data = EnvData(HARD, 100, eval_env=EASY, eval_every=50, env_kwargs={"scaled": True})
    fit(agent, data, tmp_path, callbacks=[MultiNormDiagnostics(every=5)])
    numbers = np.load(tmp_path / "multi_norm.npz")
    assert numbers["steps"].tolist() == [50, 100]
    assert numbers["value_sweep"].shape == (2, 603)
    assert_near(numbers["state_histogram"] @ np.diff(numbers["histogram_edges"]), (1, 1))
    assert numbers["state_histogram"].shape == (2, 99)

    env, seed = gymnasium.make(EASY), agent.progress.seed_for("evaluation")
    starts = np.array([env.reset(seed=seed + episode)[0][0] for episode in range(10)])
    assert_near(numbers["last_states"], [606 - (600 - starts) % 6] * 2, 1e-3)

    [occupied] = np.flatnonzero(numbers["buffer_density"])  # one episode, standing still
    assert 199 < numbers["buffer_edges"][occupied] < 260
    assert len(numbers["buffer_density"]) == 499
    names = ("value_sweep", "state_histogram", "last_states", "buffer_states")
    assert pictures_of(tmp_path) == {name: [100] for name in names}


def test_exits_are_drawn_and_counted():
    figure = last_states({"steps": np.array([5, 10]), "last_states": np.array([[-1, -2, 3.0], [601, 480, 600]])})
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["stayed: 2", "exit below 0: 0", "exit above 600: 1"]
    assert [len(points.get_offsets()) for points in figure.axes[1].collections] == [3, 2, 1]


def test_the_history_survives_a_resume_and_changes_nothing_learned(tmp_path, monkeypatch):
    without_drawing(monkeypatch)
    callback = MultiNormDiagnostics()
    hard_run("plain", 120, [])
    hard_run("resumed", 80, [callback])
    hard_run("resumed", 120, [MultiNormDiagnostics()], ckpt_path="resumed/checkpoints/last.ckpt")
    hard_run("whole", 120, [callback])  # a used callback starts afresh
    assert_same_run("plain", "whole")
    resumed, whole = (dict(np.load(tmp_path / run / "multi_norm.npz")) for run in ("resumed", "whole"))
    assert whole["steps"].tolist() == [40, 80, 120]
    np.testing.assert_equal(resumed, whole)


def test_the_config_that_solves_hard_mode_keeps_what_makes_it_hard():
    config = read_yaml(shipped_configs()["td3/multinorm_hard_solved"])
    data = EnvData(**config["data"])
    assert (data.env, data.evaluation_recipe.env, data.max_episode_steps, data.wrappers) == (HARD, EASY, None, ())
    assert config["model"]["init_args"]["warmup_action"] == "zero"


@pytest.mark.parametrize("name", [name for name in shipped_configs() if "multinorm" in name and "solved" not in name])
def test_the_configs_follow_the_published_protocol(name):
    config = read_yaml(shipped_configs()[name])
    kind = {"ALH": ALH, "DDPG": DDPG, "TD3": TD3}[config["model"]["class_path"]]
    agent, data = kind(**config["model"]["init_args"]), EnvData(**config["data"])
    expected = (HARD, "zero", 0) if "hard" in name else (EASY, "uniform", 0.1)
    assert (data.env, agent.warmup_action, agent.exploration_noise) == expected
    assert (data.evaluation_recipe.env, agent.normalize_obs, agent.warmup_steps) == (EASY, False, 25_000)
    assert getattr(agent, "acting_rule", None) == {"_a": "adaptive", "_g": "greedy"}.get(name[-2:])
