"""The share of unfamiliar steps in the shop of examples/inventory.py, as it was trained and at triple the demand.

python -m benchmarks.unfamiliar --seeds 0 1
"""

import argparse
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from lightning import Trainer, seed_everything

from examples.inventory import Inventory
from lightning_rl import PPO, EnvData, compare

USUAL_DEMAND, WEEKS_AVERAGED = 80.0, 4


class WithDemand(Inventory):
    """It also shows the mean demand of the latest weeks."""

    def __init__(self, mean_demand: float = USUAL_DEMAND) -> None:
        super().__init__(mean_demand)
        self.observation_space = Box(0, np.inf, (4,))

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        obs, info = super().reset(**options)
        self.latest = [USUAL_DEMAND] * WEEKS_AVERAGED
        return np.append(obs, np.float32(USUAL_DEMAND)), info

    def step(self, action: np.ndarray) -> Any:
        obs, *outcome, info = super().step(action)
        self.latest = [*self.latest[1:], info["demand"]]
        return np.append(obs, np.float32(np.mean(self.latest))), *outcome, info


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    for env in (Inventory, WithDemand):
        agents = {f"seed {seed}": train(env, seed, options.steps) for seed in options.seeds}
        for demand in (USUAL_DEMAND, 3 * USUAL_DEMAND):
            data = EnvData(env, env_kwargs={"mean_demand": demand})
            shares = compare(agents, data=data, episodes=options.episodes).unfamiliar
            print(f"{env.__name__}, demand {demand:g}:", *(f"{each:.1%}" for each in shares.values()), flush=True)


def train(env: type, seed: int, steps: int) -> PPO:
    seed_everything(seed, verbose=False)
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(agent := PPO(), EnvData(env, steps, eval_episodes=0))
    return agent


if __name__ == "__main__":
    main()
