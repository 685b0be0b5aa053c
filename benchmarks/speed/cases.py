"""The work that every library is given. Nothing here imports a learning library."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np


@dataclass(frozen=True)
class Case:
    algorithm: str
    env: str  # a Gymnasium id, "envpool:Id", TORCH_ENV, "taxi" with masks, "frames" or "dataset"
    hidden: tuple[int, ...]
    batch_size: int
    cycle: int  # steps from each env between rounds of learning
    updates: int  # in each round; for an on-policy algorithm, passes
    envs: int = 1
    vectorized: bool = False  # the envs are one batched env
    memory: int | None = None  # the width of the actor's and the critic's recurrent cell
    targets: dict[str, float | None] = field(default_factory=dict)  # times each peer; None only reports the ratio
    hindsight: int = 0  # relabelled goals for each real one
    as_by_default: bool = False  # with our normalisers and evaluations, which the peers' defaults lack
    seeds: int = 1  # stacked; the peer `alone` trains one of them

    @property
    def on_policy(self) -> bool:
        return self.algorithm in ("PPO", "TRPO")

    @property
    def minibatches(self) -> int:
        """In each pass of an on-policy algorithm."""
        return self.cycle * self.envs // self.batch_size

    @property
    def budget(self) -> int:
        """More steps than any library takes in its turns, even on a GPU."""
        return 10**7 * self.envs if self.vectorized else 10**7

    def env_kwargs(self, device: str) -> dict[str, Any]:
        if self.env == TORCH_ENV:
            return {"device": device}
        return {"num_threads": 1} if self.env.startswith(ENVPOOL) else {}

    @property
    def warm_steps(self) -> int:
        """Steps before timing starts: past the warm-up, and past every library's compilation.

        A stacked seed makes few updates in a turn, so it also gets past the frequent checks of a run's first 1,360.
        """
        if self.seeds > 1:
            return 5 * self.cycle * self.envs if self.on_policy else WARMUP + 1500
        return self.cycle * self.envs * (1 if self.env == "frames" else 2) if self.on_policy else WARMUP + 100


WARMUP = 300
ENVPOOL, TORCH_ENV = "envpool:", "examples.torch_pendulum:TorchPendulum"
SMALL, LARGE = (64, 64), (256, 256)
CASES = {
    "ppo-cartpole": Case("PPO", "CartPole-v1", SMALL, 64, 2048, 10, targets={"sb3": 6, "sbx": 4}),
    "ppo-cartpole-8": Case("PPO", "CartPole-v1", SMALL, 64, 256, 10, envs=8, targets={"sb3": 4, "sbx": 2}),
    "ppo-cartpole-1024": Case(
        "PPO", "CartPole-v1", SMALL, 4096, 32, 1, envs=1024, vectorized=True, targets={"rejax": 1.3}
    ),
    "ppo-cartpole-1024-4": Case(
        "PPO", "CartPole-v1", SMALL, 4096, 32, 4, envs=1024, vectorized=True, targets={"rejax": 1.5}
    ),
    "ppo-torch-4096": Case(
        "PPO",
        TORCH_ENV,
        SMALL,
        24_576,
        24,
        5,
        envs=4096,
        vectorized=True,
        targets={"rsl_rl": 2.2, "rsl_rl-compiled": None},
    ),
    "ppo-halfcheetah-envpool": Case(
        "PPO", "envpool:HalfCheetah-v5", SMALL, 512, 32, 5, envs=64, vectorized=True, targets={"python-envs": None}
    ),
    "ppo-hopper": Case("PPO", "Hopper-v5", SMALL, 64, 2048, 10, targets={"sb3": 3.5, "sbx": 2.5}),
    "ppo-pendulum-default": Case("PPO", "Pendulum-v1", SMALL, 64, 2048, 10, as_by_default=True),
    "ppo-masks": Case("PPO", "taxi", SMALL, 64, 2048, 10, targets={"sb3": 4}),
    "ppo-memory": Case("PPO", "CartPole-v1", (64,), 256, 32, 20, envs=8, memory=64, targets={"sb3": 4}),
    "dqn-cartpole": Case("DQN", "CartPole-v1", SMALL, 64, 50, 50, targets={"sb3": 2, "sbx": 1.1}),
    "dqn-hindsight": Case(
        "DQN", "lightning_rl/BitFlipping-v0", (128, 128), 128, 50, 50, hindsight=4, targets={"sb3": None}
    ),
    "td3-pendulum": Case("TD3", "Pendulum-v1", SMALL, 256, 50, 50, targets={"sb3": 3, "sbx": 1.5}),
    "td3-pendulum-alternating": Case("TD3", "Pendulum-v1", SMALL, 256, 1, 1, targets={"sb3": 3, "sbx": 1}),
    "sac-pendulum": Case("SAC", "Pendulum-v1", SMALL, 256, 50, 50, targets={"sb3": 3, "sbx": 1.5}),
    "sac-pendulum-alternating": Case("SAC", "Pendulum-v1", SMALL, 256, 1, 1, targets={"sb3": 3, "sbx": 1}),
    "sac-pendulum-default": Case("SAC", "Pendulum-v1", SMALL, 256, 50, 50, as_by_default=True),
    "td3-hopper": Case("TD3", "Hopper-v5", LARGE, 256, 50, 50, targets={"sb3": 1.5, "sbx": 1.05}),
    "sac-hopper": Case("SAC", "Hopper-v5", LARGE, 256, 50, 50, targets={"sb3": 1.5, "sbx": 1.05}),
    "trpo-hopper": Case("TRPO", "Hopper-v5", SMALL, 128, 2048, 10, targets={"sb3": 2}),
    "alh-hopper": Case("ALH", "Hopper-v5", LARGE, 256, 50, 50, targets={"td3": 0.5}),
    "td3bc-dataset": Case("TD3BC", "dataset", LARGE, 256, 100, 100, targets={"d3rlpy": 1.3}),
    "iql-dataset": Case("IQL", "dataset", LARGE, 256, 100, 100, targets={"d3rlpy": 1.3}),
    "ppo-cartpole-16-seeds": Case(
        "PPO", "CartPole-v1", SMALL, 64, 2048, 10, seeds=16, targets={"alone": 3, "rejax": 1}
    ),
    "dqn-cartpole-16-seeds": Case("DQN", "CartPole-v1", SMALL, 64, 50, 50, seeds=16, targets={"alone": 1}),
    "sac-pendulum-16-seeds": Case("SAC", "Pendulum-v1", SMALL, 256, 50, 50, seeds=16, targets={"alone": 1}),
    "ppo-torch-64-seeds": Case("PPO", TORCH_ENV, SMALL, 64, 8, 10, 256, True, seeds=64, targets={"alone": 20}),
    "sac-torch-64-seeds": Case("SAC", TORCH_ENV, SMALL, 256, 1, 256, 256, True, seeds=64, targets={"alone": 20}),
    "ppo-frames": Case("PPO", "frames", (), 256, 128, 4, envs=8, targets={"sb3": 1.2}),
    "dqn-frames": Case("DQN", "frames", (), 32, 20, 5, targets={"sb3": 1.2}),
}


class Frames(gym.Env[np.ndarray, int]):
    """Atari-sized grey frames that cost next to nothing, so that the libraries are timed and not an emulator."""

    observation_space = gym.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space: Any = gym.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        frame = np.frombuffer(self.np_random.bytes(84 * 84), np.uint8).reshape(84, 84)
        return frame, float(action == 0), False, False, {}


class MaskMethod(gym.Wrapper[Any, Any, Any, Any]):
    """Taxi's mask, also where sb3-contrib looks for it."""

    def action_masks(self) -> np.ndarray:
        taxi: Any = self.unwrapped
        return np.asarray(taxi.action_mask(taxi.s))


def make_env(name: str) -> gym.Env[Any, Any]:
    if name == "taxi":
        return MaskMethod(gym.make("Taxi-v4"))
    if name == "frames":
        return gym.wrappers.TimeLimit(gym.wrappers.FrameStackObservation(Frames(), 4), 500)
    return gym.make(f"lightning_rl:{name}" if name.startswith("lightning_rl/") else name)


def make_batched_env(case: Case, device: str) -> Any:
    settings = {"num_envs": case.envs, **case.env_kwargs(device)}
    if case.env == TORCH_ENV:
        return resolve_name(case.env)(**settings)
    if case.env.startswith(ENVPOOL):
        import envpool

        return envpool.make_gymnasium(case.env.removeprefix(ENVPOOL), **settings)
    return gym.make_vec(case.env, vectorization_mode="vector_entry_point", **settings)


def make_dataset(rows: int = 100_000) -> dict[str, np.ndarray]:
    """Random rows of Hopper's size: an update costs the same whatever the numbers are."""
    random = np.random.default_rng(0)
    return {
        "observations": random.standard_normal((rows, 11), np.float32),
        "actions": random.uniform(-1, 1, (rows, 3)).astype(np.float32),
        "rewards": random.random(rows, np.float32),
        "terminals": np.arange(1, rows + 1) % 500 == 0,
        "timeouts": np.zeros(rows, bool),
    }
