"""An env that a test steers from outside, through files in the working folder."""

import os
import time
from pathlib import Path

import gymnasium as gym

from tests.toy_envs import Target


class Steered(Target):
    """`bonus_SEED` holds a number to add to each reward. `die_SEED` ends its process at once.

    After 100 steps, `break_SEED` makes it raise, and `slow` or `slow_SEED` makes it crawl and leave its pid and GPUs.
    """

    steps, run_seed, bonus = 0, None, 0

    def follow_run(self, seed, episodes):
        self.run_seed = seed
        self.bonus = float(Path(f"bonus_{seed}").read_text()) if Path(f"bonus_{seed}").exists() else 0

    def step(self, action):
        self.steps += 1
        if self.steps > 100 and Path(f"break_{self.run_seed}").exists():
            raise OSError("the valve is stuck")
        if Path(f"die_{self.run_seed}").exists():
            os._exit(9)
        if self.steps > 100 and (Path("slow").exists() or Path(f"slow_{self.run_seed}").exists()):
            Path(f"pid_{os.getpid()}").touch()
            Path(f"gpus_{os.environ.get('CUDA_VISIBLE_DEVICES', 'all')}").touch()
            time.sleep(0.05)
        obs, reward, *rest = super().step(action)
        return obs, reward + self.bonus, *rest


gym.register("Steered-v0", Steered, max_episode_steps=10)
