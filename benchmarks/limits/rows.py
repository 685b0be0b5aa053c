"""PPO under a cost limit, and beside the best rules for inventories. Other options go to `fit`.

python -m benchmarks limits inventory zipkin hopper
"""

import json
from typing import Any

import numpy as np

from benchmarks.limits.envs import LostSales
from benchmarks.shared.trained import Run, Settings, task_of, trained
from examples.inventory import capped_rule
from lightning_rl import Agent, compare
from lightning_rl.experiments.policies import play_episodes
from lightning_rl.runs.episodes import Episodes
from lightning_rl.runs.limits import measure_all

INVENTORY = ("examples/inventory.yaml", "--data.env=examples.inventory:Inventory", "--model.compile=true")
# The optimal cost of a period, by penalty and lead time (Zipkin, 2008).
OPTIMA = {(4, 2): 4.395, (4, 3): 4.599, (4, 4): 4.729, (9, 2): 6.094, (9, 3): 6.531, (9, 4): 6.836}
SETTLING = 20  # periods of each episode that do not count


def beside_the_rule(agent: Agent, settings: Settings) -> dict[str, float]:
    found = compare({"agent": agent, "rule": capped_rule}, data=task_of(settings), episodes=2000)
    ratio = found.returns["agent"].mean() / found.returns["rule"].mean()
    return {"Extra cost, %": 100 * (ratio - 1), "Demand lost, %": 100 * found.costs["agent"][0].mean}


def six_inventories(*_: Any) -> list[Run]:
    """They train on short episodes: in long ones, the first policies pile up more stock than they can ever sell."""
    cases = ({"penalty": penalty, "lead_time": lead_time} for penalty, lead_time in OPTIMA)
    return [
        [
            "benchmarks/limits/zipkin.yaml",
            f"--data.env_kwargs={json.dumps(case | {'periods': 50})}",
            f"--data.eval_env_kwargs={json.dumps(case)}",
        ]
        for case in cases
    ]


def above_the_optimum(agent: Agent, settings: Settings) -> dict[str, float]:
    envs, policy = LostSales(5000, **settings["eval_env_kwargs"]), agent.policy()
    (obs, _), costs = envs.reset(seed=2008), []
    for _ in range(envs.periods):
        obs, reward, *_ = envs.step(policy(obs))
        costs.append(-reward.mean())
    return {"Extra cost, %": 100 * (float(np.mean(costs[SETTLING:])) / OPTIMA[envs.penalty, envs.lead_time] - 1)}


def return_and_cost(agent: Agent, settings: Settings) -> dict[str, float]:
    episodes = Episodes.of(play_episodes(agent, data := task_of(settings), 50, seed=2023))
    [cost] = measure_all(data.limits, episodes.info_since(0))
    return {"Return": episodes.means("")["/return"], "Cost": cost.mean}


ROWS = {
    "inventory": trained("limits", 80, INVENTORY, beside_the_rule, seeds=5),
    "zipkin": trained("limits", 150, six_inventories, above_the_optimum, seeds=1),
    "hopper": trained("limits", 400, ["benchmarks/limits/hopper.yaml"], return_and_cost),
}
