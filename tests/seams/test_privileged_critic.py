"""A critic that reads what the actor and the exported policy never see, made without editing the library."""

import gymnasium as gym
import numpy as np
import torch

from lightning_rl import PPO, EnvData
from lightning_rl.data.columns import ColumnSpec, FromInfo, Recorder
from lightning_rl.experiments.export import export_policy
from lightning_rl.networks.encoders import Apart
from tests.helpers import fit


class Windfall(gym.Env):
    """One step. Naming the cue pays 1, and a windfall of ±5 that no observation shows comes on top."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.windfall = self.np_random.integers(2), self.np_random.choice([-5.0, 5.0])
        return self.cue, {}

    def step(self, action):
        return self.cue, self.windfall + (action == self.cue), True, False, {"windfall": self.windfall}


class AsPrivileged(Recorder):
    def record(self, steps):
        return dict.fromkeys(("privileged", "next_privileged"), steps.windfall.unsqueeze(-1))


class Asymmetric(PPO):
    def privileged_size(self):
        return 1

    def make_columns(self, data):
        spans = [ColumnSpec(name, AsPrivileged(), (1,)) for name in ("privileged", "next_privileged")]
        return [*super().make_columns(data), ColumnSpec("windfall", FromInfo("windfall")), *spans]

    def make_features(self):
        return Apart(self.make_encoder(), self.make_encoder(privileged=True))


def test_the_critic_learns_the_windfall_and_the_exported_actor_only_the_cue():
    agent = Asymmetric(hidden=[16], lr=0.02, rollout_steps=64, passes=6, normalize_reward=False, compile=False)
    fit(agent, EnvData(Windfall, steps=1024, eval_episodes=0))
    cues, windfalls = torch.tensor([[0.0], [0], [1], [1]]), torch.tensor([[-5.0], [5], [-5], [5]])
    values = agent.value(agent.features(agent.preprocessor(cues, cues[:, :0], windfalls)))
    np.testing.assert_allclose(values.detach(), [-4, 6, -4, 6], atol=0.3)
    assert agent.preprocessor.privileged_normalizer.moments[0].item() == 1024
    inputs, _ = export_policy(agent, "policy.pt2")
    assert [port.name for port in inputs] == ["obs"]
    assert torch.export.load("policy.pt2").module()(torch.tensor([0, 1])).tolist() == [0, 1]
