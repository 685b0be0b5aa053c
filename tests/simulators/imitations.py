"""Small imitations of robot simulators, with the traps of the real ones.

In each, an env observes [its episode's number, the steps into it] and earns 1 a step. Env 0 falls at its third step.
"""

import random
import signal
import sys
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv

LIMIT, FALL, STEP_DT = 5, 3, 0.02


class Terrain:
    def __init__(self, count):
        self.terrain_levels = torch.zeros(count, dtype=torch.long)

    def update_env_origins(self, rows):
        self.terrain_levels[rows] += 1


class Scene(dict):
    pass


class World:
    """It writes every result over the last, and scribbles on the actions that it is given."""

    def __init__(self, num_envs, limit=LIMIT, device="cpu"):
        self.seed(42)
        self.num_envs, self.max_episode_length, self.device = num_envs, limit, device
        self.common_step_counter, self.extras, self.largest_action, self.is_closed = 0, {}, 0, False
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.long, device=device)
        self.state, self.reward = torch.zeros(num_envs, 2, device=device), torch.zeros(num_envs, device=device)
        self.fell, self.timed_out = (torch.zeros(num_envs, dtype=torch.bool, device=device) for _ in range(2))
        self.may_fall = torch.arange(num_envs, device=device) == 0
        joints = {"joint_names": ["hip", "knee"], "default_joint_pos": torch.tensor([[0.5, -1.0]] * num_envs)}
        self.scene = Scene(robot=SimpleNamespace(data=SimpleNamespace(**joints)))
        self.scene.terrain = Terrain(num_envs)

    def seed(self, seed):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def move(self, actions):
        assert actions.shape == (self.num_envs, 2) and not self.is_closed
        self.largest_action = torch.maximum(actions.abs().max(), actions.new_zeros(()) + self.largest_action)
        actions.fill_(torch.nan)
        self.common_step_counter += 1
        self.episode_length_buf += 1
        self.state[:, 1] += 1
        self.reward.fill_(1)
        self.fell.copy_(self.may_fall & (self.state[:, 1] >= FALL))
        self.timed_out.copy_(self.episode_length_buf >= self.max_episode_length)
        return self.fell | self.timed_out

    def restart(self, rows):
        self.scene.terrain.update_env_origins(rows)
        self.state = self.state.clone()  # as a tensor of inference mode, this could not be written to afterwards
        self.state[rows, 0] += 1
        self.state[rows, 1] = self.episode_length_buf[rows] = 0

    def close(self):
        self.is_closed = True


class ProtocolEnv(World):
    """Like Genesis's example: flags as floats, and logs that are zero while no episode ends. It has no `reset`."""

    num_actions = 2

    def get_observations(self):
        return {"policy": self.state}

    def step(self, actions):
        ended = self.move(actions)
        self.state.copy_(torch.stack([self.state[:, 0] + ended, self.state[:, 1] * ~ended], dim=1))
        self.episode_length_buf *= ~ended
        self.extras["time_outs"] = (self.timed_out & ~self.fell).float()
        self.extras["episode"] = {"rew_speed": 7.0 * ended.any(), "name": "text"}
        return self.get_observations(), self.reward, ended.long(), self.extras


class OnlyOnce:
    """Makes an env as a function does that starts Genesis."""

    def __init__(self, kind=ProtocolEnv):
        self.kind, self.env = kind, None

    def __call__(self, num_envs, **options):
        assert self.env is None, "Genesis is already initialised"
        self.env = self.kind(num_envs, **options)
        return self.env


@dataclass
class Term:
    func: object = len
    weight: float = 1.0


@dataclass
class Config:
    scene: SimpleNamespace = field(default_factory=lambda: SimpleNamespace(num_envs=1))
    sim: SimpleNamespace = field(default_factory=lambda: SimpleNamespace(dt=STEP_DT / 4))
    rewards: dict = field(default_factory=lambda: {"speed": Term()})
    decimation: int = 4
    episode_length_s: float = LIMIT * STEP_DT
    is_finite_horizon: bool = False
    auto_reset: bool = True


class ManagedWorld(World):
    def __init__(self, cfg, device="cpu"):
        super().__init__(cfg.scene.num_envs, int(np.ceil(round(cfg.episode_length_s / STEP_DT, 9))), device)
        self.cfg, self.step_dt, self.render_mode = cfg, STEP_DT, None
        self.single_action_space = Box(-np.inf, np.inf, (2,))

    def restart(self, rows):
        super().restart(rows)
        self.extras["log"] = {"Episode_Reward/speed": torch.tensor(7.0), "Curriculum/clock": self.common_step_counter}


class Mjlab(ManagedWorld):
    __module__ = "mjlab.envs"

    def observe(self):
        return {"actor": self.state.clone(), "noise": torch.rand(self.num_envs, 1)}

    def reset(self, *, seed=None, env_ids=None):
        assert env_ids is None or len(env_ids)
        self.restart(slice(None) if env_ids is None else env_ids)
        self.reward.fill_(torch.nan)
        self.fell.zero_(), self.timed_out.zero_()
        return self.observe(), self.extras

    def step(self, actions):
        assert not (self.cfg.auto_reset or self.fell.any() or self.timed_out.any())
        self.move(actions)
        self.extras["log"], self.stepped_to = {"Metrics/height": 0.25}, self.observe()
        return self.stepped_to, self.reward, self.fell, self.timed_out, self.extras


class IsaacLab(ManagedWorld, gym.Env):
    __module__ = "isaaclab.envs"
    latest = None
    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Box(-np.inf, np.inf, (2,))

    def __init__(self, cfg):
        if IsaacLab.latest is not None and not IsaacLab.latest.is_closed:
            raise RuntimeError("Simulation context already exists.")
        super().__init__(cfg)
        IsaacLab.latest = self

    def observe(self):
        return {"policy": self.state, "terms": {"age": self.state[:, 1:]}}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.seed(seed)
        self.restart(slice(None))
        self.extras["log"]["Episode_Reward/speed"] = torch.tensor(0.0)
        return self.observe(), self.extras

    def step(self, actions):
        if (ended := self.move(actions)).any():
            self.restart(ended)
        return self.observe(), self.reward, self.fell, self.timed_out, self.extras


class ManiSkillVectorEnv(VectorEnv):
    def __init__(self, env, num_envs=1, obs_mode=None, auto_reset=True):
        if env != "Task" or obs_mode != "state":
            raise gym.error.NameNotFound(env)
        self.world, self.num_envs, self.auto_reset = World(num_envs), num_envs, auto_reset
        self.single_action_space, self.metadata = Box(-1, 1, (2,)), {"autoreset_mode": AutoresetMode.SAME_STEP}

    def reset(self, *, seed=None, options=None):
        self.world.restart((options or {}).get("env_idx", slice(None)))
        return self.world.state, {"success": torch.zeros(self.num_envs, dtype=torch.bool)}

    def step(self, actions):
        world = self.world
        ended = world.move(actions)
        info = {"success": world.fell.clone(), "episode": {"episode_len": world.state[:, 1].clone()}}
        if ended.any() and self.auto_reset:
            info = {"final_observation": world.state.clone(), "final_info": info, "_final_info": ended}
            info |= self.reset(options={"env_idx": ended})[1]
        return world.state, world.reward.clone(), world.fell.clone(), world.timed_out.clone(), info


def install(monkeypatch):
    """Each has the one task `Task`."""

    def provide(name, **contents):
        vars(module := ModuleType(name)).update(contents)
        monkeypatch.setitem(sys.modules, name, module)

    def launch(headless):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        provide("isaaclab_tasks")  # which cannot be imported earlier
        provide(
            "isaaclab_tasks.utils", parse_env_cfg=lambda _, device, num_envs: Config(SimpleNamespace(num_envs=num_envs))
        )
        monkeypatch.setitem(
            gym.registry, "Task", gym.envs.registration.EnvSpec("Task", IsaacLab, disable_env_checker=True)
        )
        return SimpleNamespace(app=SimpleNamespace(close=lambda: None))

    provide("isaaclab.app", AppLauncher=launch)
    provide("mjlab.tasks.registry", list_tasks=lambda: ["Task"], load_env_cfg=lambda _, play: Config())
    provide("mjlab.envs", ManagerBasedRlEnv=Mjlab)
    provide("mjlab.rl.exporter_utils", get_base_metadata=lambda _, path: {"run_path": path, "clip": [[-1, 1], [-2, 2]]})
    provide("mani_skill.envs")
    provide("mani_skill.vector.wrappers.gymnasium", ManiSkillVectorEnv=ManiSkillVectorEnv)
