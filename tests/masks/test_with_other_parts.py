"""Masks where they meet fine-tuning, `assess`, `check`, rules and older variants."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from lightning_rl import CQL, PPO, EnvData, OfflineData, load
from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.networks.distributions import ActionHead
from tests.helpers import fit, run_cli, tiny
from tests.masks.test_commands import ENVS, succeed

MASKED = "--data.env", f"{ENVS}:Gated", "--data.action_masks", "true"
LOG = {"x": [1.0, 2], "y": [3.0, 4], "actions": [0, 1], "rewards": [0, 0], "terminals": [1, 1], "timeouts": [0, 0]}


def logged(**options):
    log = LOG | {"action_masks": [[1, 0], [0, 1]]}
    return OfflineData(log, action_masks=True, columns={"observations": ["x", "y"]}, **options)


def test_dqn_starts_from_a_masked_cql(tmp_path):
    succeed("record", "--random", *MASKED, "--steps", 40, "--out", tmp_path / "log")
    offline = fit(tiny(CQL), OfflineData(tmp_path / "log", steps=10, action_masks=True), tmp_path / "cql")
    start = "--init_from", tmp_path / "cql", "--data.steps", 10, "--data.eval_episodes", 1
    succeed("fit", "--model", "DQN", *MASKED, *start, "--out", tmp_path / "dqn")
    ours, theirs = (
        agent.policy().inspect(np.zeros(2), action_mask=[1, 0, 1, 0]) for agent in (load(tmp_path / "dqn"), offline)
    )
    np.testing.assert_allclose(ours["q_values"], theirs["q_values"], atol=1e-6)


def test_masks_make_a_tables_numbers_choices():
    assert logged().spaces()[1].n == 2


def test_a_masked_tables_columns_meet_an_envs_parts_by_name():
    class Named(gym.Env):
        observation_space = spaces.Dict([(name, spaces.Box(0, 9, ())) for name in "yx"])
        action_space = spaces.Discrete(2)

    assert logged(env=Named).transitions.observations.tolist() == [[3, 1, 1, 0], [4, 2, 0, 1]]


def test_assessing_reads_the_mask_beside_a_discrete_observation(tmp_path):
    succeed("record", "--random", "--data.env", "Taxi-v4", *MASKED[2:], "--steps", 9, "--out", tmp_path / "log")
    data = OfflineData(tmp_path / "log", action_masks=True)
    rows = data.split(1.0)[0]
    assert LoggedEpisodes(rows).states[:, -6:].equal(rows.gather(np.arange(9)).vector[:, 1:])
    plain = OfflineData(tmp_path / "log", action_masks=False).transitions  # a plain Dict has its discrete part last
    np.testing.assert_equal(plain.observed_as(data.spaces()[0]).observations, data.transitions.observations)


def test_check_sends_no_forbidden_action():
    assert "warning" not in succeed("check", "--seconds=0", *MASKED)


def test_a_rule_that_wants_masks_is_told_that_they_are_off():
    outcome = run_cli("test", "--policy", f"{ENVS}:last_allowed", *MASKED[:2], "--data.env_kwargs", "{source: none}")
    assert "told that everything is allowed" in outcome.err


def test_a_variants_head_needs_no_argument_for_masks():
    class Head(ActionHead):
        def forward(self, outputs):
            return super().forward(outputs / 2)

    class Older(PPO):
        def build(self):
            super().build()
            self.head = Head(self.actions.shape, self.actions.choices, 0.0)

    assert fit(tiny(Older), EnvData("CartPole-v1", steps=10, eval_episodes=0)).progress.updates
