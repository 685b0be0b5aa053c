"""Learning from a teacher. Each policy is judged on episodes that its run never met.

    python benchmarks/teachers.py blind --out runs/teachers
    python benchmarks/teachers.py PPO --steps 100000 --out runs/teachers

`blind` gives a student a memory in the place of a cart-pole's velocities, and compares DAgger with cloning.
`PPO` and `SAC` start from DAgger's clone of an inventory rule, with default settings, and are set beside that rule.
"""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from lightning import Callback, Trainer, seed_everything

import lightning_rl
from benchmarks.score_parts.commands import make_parser
from lightning_rl import Agent, DAgger, EnvData
from lightning_rl.experiments.policies import play_episodes

FIRST_SEED = 10**6
STUDENT = {"hidden": [64], "recurrent": 16, "recurrent_steps": 8, "updates": 15, "lr": {"start": 1e-2, "end": 0}}
EVALUATIONS = 10


def balance(obs: dict[str, Any]) -> int:
    """Push the cart towards where the pole is falling."""
    place, speed, angle, spin = obs["privileged"]
    return int(0.1 * place + 0.3 * speed + 3 * angle + spin > 0)


def steer(obs: dict[str, Any]) -> list[float]:
    place, angle, speed, spin = obs["privileged"]
    return [min(3, max(-3, 0.3 * place + 6 * angle + 0.5 * speed + 0.8 * spin))]


BLIND = {"InvertedPendulum-v5": (steer, [2, 3]), "CartPole-v1": (balance, [1, 3])}  # the teacher, and the velocities


def mean_return(policy: Any, data: dict[str, Any], episodes: int) -> float:
    return statistics.mean(each.total_reward for each in play_episodes(policy, EnvData(**data), episodes, FIRST_SEED))


def trained(agent: Agent, data: EnvData, seed: int, out: Path, *callbacks: Callback) -> Agent:
    seed_everything(seed, verbose=False)
    quiet: Any = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    Trainer(accelerator="cpu", default_root_dir=out, callbacks=list(callbacks), **quiet).fit(agent, data)
    return agent


def blind(options: Any) -> Iterator[str]:
    teacher, velocities = BLIND[options.blind_env]
    env = {"env": options.blind_env, "wrappers": [{"HideEntries": {"entries": velocities, "privileged": True}}]}
    yield f"| Teacher | {mean_return(teacher, env, options.episodes):.0f} |"
    for seed in options.seeds:
        for name, settings in {"DAgger": {}, "Cloning": {"teacher_share": 1}}.items():
            data = EnvData(**env, steps=options.steps, eval_episodes=0)
            student = trained(DAgger(teacher=teacher, **STUDENT, **settings), data, seed, options.out)
            yield f"| {name}, seed {seed} | {mean_return(student, env, options.episodes):.0f} |"


class BesideTheRule(Callback):
    """Notes by how many percent the policy costs more than the rule, on the same episodes."""

    def __init__(self, options: Any) -> None:
        self.data, self.episodes, self.gaps = {"env": options.env}, options.episodes, list[float]()
        self.rule = mean_return(options.rule, self.data, self.episodes)

    def on_train_batch_end(self, trainer: Trainer, agent: Any, *_: Any) -> None:
        if agent.progress.steps * EVALUATIONS // agent.progress.budget > len(self.gaps):
            self.gaps.append(100 * (mean_return(agent, self.data, self.episodes) / self.rule - 1))


def from_the_rule(options: Any) -> Iterator[str]:
    for seed in options.seeds:
        clone = options.out / f"clone_{options.rule.rpartition(':')[2]}_{seed}.ckpt"
        if not clone.exists():
            data = EnvData(options.env, options.clone_steps, eval_episodes=0)
            trained(DAgger(teacher=options.rule), data, seed, options.out).save(clone)
        agent, watch = getattr(lightning_rl, options.task)().init_from(clone), BesideTheRule(options)
        trained(agent, EnvData(options.env, options.steps, eval_episodes=0), seed, options.out, watch)
        yield f"| Seed {seed} | worst {max(watch.gaps):+.1f}% | {' '.join(f'{gap:+.1f}' for gap in watch.gaps)} |"


def main() -> None:
    parser = make_parser(__doc__, seeds=5)
    parser.add_argument("task", choices=("blind", "PPO", "SAC"))
    parser.add_argument("--steps", type=int, default=4000, help="of each run; for `blind`, the number of labels")
    parser.add_argument("--blind_env", choices=BLIND, default="InvertedPendulum-v5")
    parser.add_argument("--clone_steps", type=int, default=2000)
    parser.add_argument("--env", default="examples.inventory:Inventory")
    parser.add_argument("--rule", default="examples.inventory:capped_rule")
    parser.add_argument("--episodes", type=int, default=50, help="in each evaluation")
    options = parser.parse_args()
    for line in (blind if options.task == "blind" else from_the_rule)(options):
        print(line, flush=True)


if __name__ == "__main__":
    main()
