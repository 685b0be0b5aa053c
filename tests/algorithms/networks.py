"""Networks as users write them, and small runs to try them in."""

from functools import partial

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

import lightning_rl
from lightning_rl import EnvData, OfflineData
from tests.toy_envs import Sampled

KINDS = {name: getattr(lightning_rl, name) for name in lightning_rl.ALGORITHMS if name != "MAPPO"}  # see agents/
VECTOR, FRAMES = spaces.Box(-5, 20, (3,)), spaces.Box(0, 255, (8, 8), np.uint8)
MIXED = spaces.Dict(
    camera=spaces.Box(0, 255, (9, 10, 3), np.uint8), joints=spaces.Box(-1, 3, (2, 2)), gear=spaces.Discrete(3, start=1)
)


def spaces_for(kind):
    actions = spaces.Box(-1, 2, (2,)) if "Box" in kind.action_spaces else spaces.Discrete(3)
    return FRAMES if issubclass(kind, lightning_rl.VAE) else VECTOR, actions


def data_for(kind, observations=None, steps=60):
    usual, actions = spaces_for(kind)
    observations = usual if observations is None else observations
    env = partial(Sampled, observations, actions)
    if not issubclass(kind, lightning_rl.OfflineAgent):
        return EnvData(env, steps=steps, eval_every=30, eval_episodes=1)
    observations.seed(0), actions.seed(0)
    log = {
        "observations": np.array([observations.sample() for _ in range(20)]),
        "actions": np.array([actions.sample() for _ in range(20)]),
        "rewards": np.linspace(0, 1, 20),
        "timeouts": np.arange(20) % 10 == 9,
    }
    return OfflineData(log, steps=steps // 10, env=env, eval_episodes=1)


class Fusion(nn.Module):
    """An extractor for MIXED."""

    def __init__(self, space, width=4):
        super().__init__()
        self.camera = nn.Conv2d(space["camera"].shape[-1], width, 3, stride=3)
        self.joints, self.gear = nn.Linear(2, width), nn.Embedding(int(space["gear"].n), width)

    def forward(self, obs):
        seen = self.camera(obs["camera"].permute(0, 3, 1, 2)).mean(dim=(2, 3))
        return torch.cat([seen * self.gear(obs["gear"]), self.joints(obs["joints"]).amax(dim=1)], dim=-1)


class Normed(nn.Sequential):
    """An encoder or an extractor for VECTOR."""

    def __init__(self, shape_or_space=None):
        super().__init__(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.Dropout(0.2))


class Pretrained(nn.Module):
    """A frozen backbone in eval mode, under a layer that learns."""

    def __init__(self, shape_or_space=None):
        super().__init__()
        self.backbone, self.top = Normed().eval().requires_grad_(False), nn.Linear(5, 4)
        self.backbone[1].running_mean.fill_(0.3)
        self.backbone[1].num_batches_tracked.fill_(7)

    def forward(self, obs):
        return self.top(self.backbone(obs))
