"""What each experiment trains. Seeds and budgets were fixed before its results were seen."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.papers import measures


class Method(NamedTuple):
    """A shipped config, and what to change in it."""

    config: str
    model: Mapping[str, Any] = {}
    data: Mapping[str, Any] = {}
    class_path: str | None = None


class Task(NamedTuple):
    """The options go to `fit` for every method. `--full` leaves out those in `shrunk`."""

    methods: dict[str, Method]
    options: str = ""
    shrunk: str = ""


class Experiment(NamedTuple):
    tasks: dict[str, Task]
    read: Callable[[Path], measures.Reading]
    baseline: str | None
    axes: tuple[str, str] = ("step", "evaluation return")
    digits: int = 0


def dac(**model: Any) -> Method:
    return Method("dac/transfer", model)


CARTPOLE = Task(
    {
        "PPO": Method("ppo/transfer"),
        "PPO, 5 passes": Method("ppo/transfer", {"passes": 5}),
        "DAC, 5 passes": dac(passes=5),
        "DAC": dac(),
        "DAC, one option": dac(options=1),
        "DAC, penalty 0.1": dac(termination_weight=0.1),
    },
    "--data.env=lightning_rl/CartpoleTransfer-v0 --data.env_kwargs.switch_after=1000 --data.steps=80000",
)
PAIR = {"PPO": Method("ppo/transfer"), "DAC": dac()}
PAIRS = {
    name: Task(PAIR, f"--data.env=lightning_rl/{name}Transfer-v0")
    for name in ("Cartpole", "Reacher", "Cheetah", "Fish", "WalkerSquat", "WalkerWalk")
}
MOVED_GOAL = Task(
    {
        "PPO": Method("ppo/fourrooms_moved"),
        "DAC": Method("dac/fourrooms_moved"),
        "Option-Critic, one option": Method("option_critic/fourrooms_moved", {"options": 1}),
        "Option-Critic": Method("option_critic/fourrooms_moved"),
    },
    shrunk="--trainer.callbacks=[]",
)


def filters(config: str, class_path: str | None = None) -> dict[str, Method]:
    rules = {"No filter": {"filter_prob": 0}, **{rule: {"admission": rule} for rule in ("advantage", "reference")}}
    return {name: Method(config, model, class_path=class_path) for name, model in rules.items()}


SGEE = {
    "HalfCheetah": Task(filters("sgee/halfcheetah")),
    "BipedalWalker": Task(filters("sgee/bipedalwalker", "benchmarks.papers.variants.PacedSGEE"), "--model.updates=25"),
}


def multi_norm(starts: str) -> Task:
    methods = {f"ALH-{rule}": Method(f"alh/multinorm_{starts}_{rule}") for rule in "ga"}
    return Task(
        {"TD3": Method(f"td3/multinorm_{starts}"), **methods},
        "--data.eval_episodes=30",
        "--data.steps=200000 --data.num_envs=10 --data.eval_every=25000 --trainer.callbacks=[] "
        "--model.batch_size=128 --model.update_every=200 --model.updates=25",
    )


ALH = {
    "MultiNorm, hard": multi_norm("hard"),
    "MultiNorm, easy": multi_norm("easy"),
    "HalfCheetah": Task(
        {
            "TD3": Method("td3/halfcheetah"),
            "ALH-a": Method("alh/halfcheetah"),
        },
        shrunk="--model.hidden=[64,64] --model.updates=25 --data.steps=40000 --data.eval_every=10000",
    ),
}


def tsrl(steps: int, **model: Any) -> Method:
    """Both stages grow together."""
    first_stage = {"tdm_steps": steps // 3, "tdm_warmup_steps": steps // 30}
    return Method("tsrl/walker2d", first_stage | model, {"steps": steps})


def without_symmetry(method: Method) -> Method:
    """Neither in the model, nor as the actor's constraint, nor as the augmentation's test."""
    model = {**method.model, "symmetry_weight": 0, "augment_quantile": 1}
    return method._replace(model=model, class_path="benchmarks.papers.variants.AsymmetricTSRL")


BUDGETS = (3000, 9000, 27_000, 81_000)
TSRL_BUDGET = Task(
    {
        **{f"BC, {steps:,}": Method("bc/walker2d", data={"steps": steps}) for steps in BUDGETS},
        **{f"TSRL, {steps:,}": tsrl(steps) for steps in BUDGETS},
        "No symmetry, 81,000": without_symmetry(tsrl(81_000)),
        "No augmentation, 81,000": tsrl(81_000, augment=False),
    },
    "--data.eval_every=1000000 --data.eval_episodes=20",
    "--model.batch_size=128",
)
TSRL_PAPER = Task(
    {
        "TSRL": Method("tsrl/walker2d_paper"),
        "No symmetry": without_symmetry(Method("tsrl/walker2d_paper")),
        # Next to no row passes. Unlike `augment: false`, a number lets it stack with TSRL.
        "No augmentation": Method("tsrl/walker2d_paper", {"augment_quantile": 0}),
    },
    "--data.eval_every=20000 --data.eval_episodes=10",
)

HOPPER = Task({"DAC": Method("dac/hopper"), "Option-Critic": Method("option_critic/hopper")})
EPISODES, UPDATES = ("episode", "training return"), ("updates of the second stage", "normalised score")
EXPERIMENTS = {
    "hopper": Experiment({"Hopper": HOPPER}, measures.checkpoints, None),
    "cartpole": Experiment({"Cartpole": CARTPOLE}, measures.one_task, "PPO", EPISODES),
    "transfer": Experiment(PAIRS, measures.two_tasks, "PPO", EPISODES),
    "moved-goal": Experiment(
        {"Four Rooms": MOVED_GOAL}, measures.moved_goal, "Option-Critic, one option", ("episode", "steps to the goal")
    ),
    "sgee": Experiment(SGEE, measures.evaluations, "No filter"),
    "alh": Experiment(ALH, measures.evaluations, "TD3", digits=1),
    "tsrl-budget": Experiment({"Walker2d": TSRL_BUDGET}, measures.normalised, "TSRL, 81,000", UPDATES, 1),
    "tsrl-paper": Experiment({"Walker2d": TSRL_PAPER}, measures.normalised, "TSRL", UPDATES, 1),
}
