"""Memory that replay takes for stacks of four 84 x 84 frames, and that saving it adds. Linux only.

Usage: python benchmarks/frame_memory.py [TRANSITIONS]
"""

import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from lightning import Callback, Trainer

from lightning_rl import DQN, EnvData
from lightning_rl.runs.folder import RunPaths

LIMIT_PER_TRANSITION = 8000  # bytes


class Noise(gym.Env[Any, Any]):
    """No two frames are alike, which is the worst case."""

    observation_space, action_space = gym.spaces.Box(0, 255, (84, 84), np.uint8), gym.spaces.Discrete(2)

    def frame(self) -> np.ndarray:
        return self.np_random.bit_generator.random_raw(84 * 84 // 8).view(np.uint8).reshape(84, 84)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self.frame(), {}

    def step(self, action: int) -> Any:
        return self.frame(), 0.0, False, False, {}


def resident(field: str = "VmRSS") -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


class Meter(Callback):
    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        if pl_module.progress.cycles == 1:  # by now everything is imported
            self.empty = resident() - 84 * 84 * pl_module.progress.steps
        self.full = resident()


def main() -> None:
    torch.set_num_threads(1)
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    steps, meter = size * 5 // 4, Meter()  # past the buffer's end, so that old frames must be freed
    agent = DQN(hidden=[8], buffer_size=size, warmup_steps=2 * steps, update_every=64)
    wrappers = [{"FrameStackObservation": {"stack_size": 4}}]
    data = EnvData(Noise, steps, num_envs=16, wrappers=wrappers, max_episode_steps=500, eval_episodes=0)
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"enable_progress_bar": False, "enable_model_summary": False}
        Trainer(accelerator="cpu", default_root_dir=folder, callbacks=[meter], **quiet).fit(agent, data)
        [checkpoint] = Path(folder).rglob(RunPaths().last.name)
        held, peak = meter.full - meter.empty, resident("VmHWM") - meter.empty
        print("| Transitions | Memory added | Peak, with saving | last.ckpt |")
        print(f"| {size:,} | {held / 1e6:.0f} MB | {peak / 1e6:.0f} MB | {checkpoint.stat().st_size / 1e6:.0f} MB |")
    if peak > LIMIT_PER_TRANSITION * max(size, 100_000):
        sys.exit(f"That is more than {LIMIT_PER_TRANSITION} bytes a transition.")


if __name__ == "__main__":
    main()
