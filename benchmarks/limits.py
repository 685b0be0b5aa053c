"""Cost limits on the example inventory and on Hopper, and PPO against the optimum of Zipkin's inventory.

Each case trains into a folder of its own below --out. A finished one is not repeated, and a stopped one resumes.
`inventory_1024` counts lost units and their limit 1,024-fold, and must give the weights of `inventory`.

    python benchmarks/limits.py inventory inventory_1024 zipkin hopper --out runs/limits
"""

import argparse
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.limit_parts.envs import LostSales
from examples.inventory import Inventory, capped_rule
from lightning_rl import PPO, EnvData, compare, load
from lightning_rl.experiments.policies import play_episodes
from lightning_rl.runs.episodes import Episodes
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.runs.limits import measure_all
from lightning_rl.utils.config_files import read_yaml

PARTS = "benchmarks.limit_parts.envs"
INVENTORY = read_yaml(Path(__file__).resolve().parent.parent / "examples/inventory.yaml")
# By penalty and lead time: the optimal cost of a period, and the level and the cap of the best capped rule.
ZIPKIN = {
    (4, 2): (4.395, 17, 5),
    (4, 3): (4.599, 21, 5),
    (4, 4): (4.729, 26, 5),
    (9, 2): (6.094, 19, 6),
    (9, 3): (6.531, 24, 6),
    (9, 4): (6.836, 29, 5),
}
ZIPKIN_PPO = {"gamma": 0.95, "gae_lambda": 0.5, "lr": {"start": 3e-3, "end": 0}, "normalize_obs": False}
ZIPKIN_PPO |= {"rollout_steps": 32, "batch_size": 1024, "passes": 5, "initial_log_std": -1.0}
HOPPER_PPO = {"rollout_steps": 256, "batch_size": 512, "lr": {"start": 6e-4, "end": 0}, "initial_log_std": -0.5}
SETTLING = 20  # periods of each episode that do not count


def trained(folder: Path, seed: int, settings: dict[str, Any], data: EnvData) -> Any:
    """The run's best policy."""
    if read_summary(folder).get("status") != "finished":
        seed_everything(seed, verbose=False)
        logger, last = CSVLogger(folder, name="", version=""), RunPaths(folder).last
        trainer = Trainer(accelerator="cpu", logger=logger, enable_progress_bar=False, enable_model_summary=False)
        trainer.fit(PPO(**settings, compile=True), data, ckpt_path=last if last.is_file() else None)
    return load(folder)


def inventory(folder: Path, seed: int, factor: int = 1) -> dict[str, Any]:
    settings = INVENTORY["data"]["init_args"] | {"env": Inventory}
    scaled = {"wrappers": [{f"{PARTS}:ScaledLoss": {"factor": factor}}], "cost_limits": {"lost/demand": factor * 0.05}}
    agent = trained(folder, seed, INVENTORY["model"]["init_args"], EnvData(**settings | (scaled if factor > 1 else {})))
    if factor > 1:
        inventory(plain := folder.parent.with_name("inventory") / folder.name, seed)
        lasts = (load(RunPaths(each).last).parameters() for each in (folder, plain))
        same = all(map(torch.equal, *lasts)) and all(map(torch.equal, agent.parameters(), load(plain).parameters()))
        return {"same_weights": same}
    found = compare({"agent": agent, "rule": capped_rule}, data=EnvData(**settings), episodes=2000)
    dollars = {name: -returns.mean() for name, returns in found.returns.items()}
    return {
        **{f"{name}_dollars": round(dollars[name]) for name in dollars},
        "percent_above_rule": round(100 * (dollars["agent"] / dollars["rule"] - 1), 2),
        **{f"{name}_percent_lost": round(100 * costs[0].mean, 2) for name, costs in found.costs.items()},
    }


def zipkin(folder: Path, seed: int) -> dict[str, Any]:
    gaps: dict[str, dict[str, float]] = {"agent": {}, "rule": {}}
    for (penalty, lead_time), (optimum, level, cap) in ZIPKIN.items():
        case, name = {"penalty": penalty, "lead_time": lead_time}, f"p{penalty}_L{lead_time}"
        sizes = {"num_envs": 256, "eval_every": 200_000, "eval_episodes": 256, "eval_env_kwargs": case}
        short = case | {
            "periods": 50
        }  # in long episodes, the first policies pile up more stock than they can ever sell
        data = EnvData(f"{PARTS}:LostSales", 1_000_000, env_kwargs=short, vectorized=True, **sizes)
        policies = {
            "agent": trained(folder / name, seed, ZIPKIN_PPO, data).policy(),
            "rule": lambda obs, level=level, cap=cap: (level - obs.sum(axis=1)).clip(0, cap),
        }
        for who, policy in policies.items():
            gaps[who][name] = 100 * (cost_per_period(policy, LostSales(5000, **case)) / optimum - 1)
    found = {who: each | {"mean": np.mean([*each.values()])} for who, each in gaps.items()}
    return {f"{who}_percent_above_optimum": {name: round(gap, 2) for name, gap in found[who].items()} for who in found}


def cost_per_period(policy: Callable[[np.ndarray], np.ndarray], envs: LostSales) -> float:
    (obs, _), costs = envs.reset(seed=2008), []
    for _ in range(envs.periods):
        obs, reward, *_ = envs.step(policy(obs))
        costs.append(-reward.mean())
    return float(np.mean(costs[SETTLING:]))


def hopper(folder: Path, seed: int) -> dict[str, Any]:
    sizes = {"num_envs": 16, "eval_every": 100_000}
    data = EnvData("Hopper-v5", 2_000_000, wrappers=[f"{PARTS}:SpeedCost"], cost_limits={"cost": 25}, **sizes)
    agent = trained(folder, seed, HOPPER_PPO, data)
    episodes = Episodes.of(play_episodes(agent, data, 50, seed=2023))
    [cost], means = measure_all(data.limits, episodes.info_since(0)), episodes.means("")
    return {"return": round(means["/return"]), "length": round(means["/length"]), "cost": cost.figures}


CASES: dict[str, tuple[Callable[[Path, int], dict[str, Any]], int]] = {  # with the number of seeds
    "inventory": (inventory, 5),
    "inventory_1024": (lambda folder, seed: inventory(folder, seed, 1024), 1),
    "zipkin": (zipkin, 1),
    "hopper": (hopper, 3),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, help="By default 5 for the inventory, 3 for Hopper, or else 1.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    for name in options.cases:
        measure, seeds = CASES[name]
        for seed in options.seeds or range(seeds):
            folder = options.out / name / f"seed_{seed}"
            if not (result := folder / "result.json").is_file():
                result.write_text(json.dumps(measure(folder, seed)))
            print(name, f"seed {seed}", result.read_text(), flush=True)


if __name__ == "__main__":
    main()
