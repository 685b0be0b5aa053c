"""Tensor envs as strangers write them. Some can be recorded, and the others must be found out."""

import ctypes
import itertools
from collections import deque
from types import SimpleNamespace

import numpy as np
import torch
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from examples.torch_pendulum import TorchPendulum

CALLS = 0


class Pushed(TorchPendulum):
    """`push` gives a further torque."""

    def __init__(self, num_envs, device="cpu", max_episode_steps=7):
        super().__init__(num_envs, "cpu" if str(device).startswith("remote") else device, max_episode_steps)
        self.device = device
        self.prepare()

    def prepare(self):
        self.strength = 0.5

    def push(self, torque):
        return self.strength

    def step(self, actions):
        *results, info = super().step(actions + torch.zeros_like(actions[:, 0]).add(self.push(actions[:, 0]))[:, None])
        return *results, info | {"speed": self.speed}

    def zeros(self):
        return torch.zeros(self.num_envs, device=self.device)


class Jolted(Pushed):
    """It draws from torch's generator too."""

    def push(self, torque):
        return torch.randn_like(torque)


class Nested(Pushed):
    """Its state lies in a tuple within an object, in a history, in place, and in an attribute that comes late."""

    def prepare(self):
        self.motor = SimpleNamespace(state=(self.zeros(), self.zeros()), heat=self.zeros(), last=None)
        self.history = deque([self.zeros()] * 4, maxlen=4)

    def push(self, torque):
        motor = self.motor
        motor.state = motor.state[1], torque if motor.last is None else motor.last
        motor.last = torque + 0
        motor.heat += 0.01 * torque.abs()
        self.history.append(torque)
        return self.history[0] + motor.state[0] - motor.heat


class Skipping(Pushed):
    def prepare(self):
        self.strength, self.metadata = 0.5, {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def step(self, actions):
        return *super().step(actions)[:4], {}


class Gated(Pushed):
    """It may push only along its speed, or not at all."""

    def prepare(self):
        self.strength, self.single_action_space = 0.5, Discrete(3, start=-1)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def action_masks(self):
        return torch.stack([self.speed < 0, self.speed == self.speed, self.speed > 0], dim=1)

    def step(self, actions):
        return super().step(actions[:, None].float())


class Counting(Pushed):
    calls = 0

    def push(self, torque):
        self.calls += 1
        return float(self.calls > 30)


class CountingGlobally(Pushed):
    def prepare(self):
        global CALLS
        CALLS = 0

    def push(self, torque):
        global CALLS
        CALLS += 1
        return float(CALLS > 30)


class CountingInNumpy(Pushed):
    def prepare(self):
        self.calls = np.zeros(1)

    def push(self, torque):
        self.calls += 1
        return float(self.calls[0] > 30)


class CountingUnseen(Pushed):
    def prepare(self):
        self.calls = itertools.count()

    def push(self, torque):
        return float(next(self.calls) > 30)


class Reading(Pushed):
    def push(self, torque):
        self.speed = self.speed + 0.1
        return 1.0 if torque.sum() > 0 else 0.0


class DrawingInNumpy(Pushed):
    def push(self, torque):
        return float(np.random.random() < 0.05)


class Foreign(Pushed):
    """As with Warp or PhysX, code outside torch moves a state that torch only looks at."""

    def prepare(self):
        self.buffers = torch.arange(8.0), torch.zeros(8)
        self.addresses = [each.data_ptr() for each in self.buffers]

    def push(self, torque):
        self.buffers[0].add_(0.1)
        ctypes.memmove(self.addresses[1], self.addresses[0], 32)
        return self.buffers[1][0]


class Sharing(Pushed):
    def prepare(self):
        self.state = self.zeros()
        self.view = self.state[:]

    def push(self, torque):
        self.state += 0.1
        push, self.state = self.view + 0, self.state * 0.9
        self.view = self.state[:]
        return push


RECORDED = (Jolted, Nested, Skipping, Gated)
REFUSED = {
    Counting: "each step changes env.calls in Python",
    CountingGlobally: "each step changes .*CALLS",
    CountingInNumpy: "each step changes env.calls in Python",
    CountingUnseen: "env.calls is a count, which may work outside torch",
    Reading: "it reads a tensor's value",
    DrawingInNumpy: "it draws from NumPy's random numbers",
    Foreign: "ctypes.memmove is a .*, which may work outside torch",
    Sharing: "env.state and env.view share memory",
}
