"""`lightning-rl tune`."""

import argparse
from pathlib import Path
from typing import Any

from lightning_rl.cli.experiment import checked_method, make_parser, open_runner, parse, positive
from lightning_rl.experiments.trials.trial import MethodConfig
from lightning_rl.experiments.tuning.search_space import as_arguments, read_space
from lightning_rl.utils.errors import InputError, RunError, reworded
from lightning_rl.utils.messages import quoted, quoted_path


def main(arguments: list[str]) -> None:
    parser = make_parser(
        "tune",
        "Search for settings with Optuna, write the best config, and score it on fresh seeds.",
        "--config ppo/cartpole --space space.yaml --trials 30 --out runs/tuning",
    )
    add = parser.add_argument
    add("--space", type=Path, required=True, metavar="FILE", help="YAML: options of fit, and the values to try")
    add("--trials", type=positive, default=30, metavar="N", help="in the whole study (default: %(default)s)")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], metavar="N", help="to score the best on (default: 0 1 2)")
    add(
        "--startup_trials",
        type=positive,
        default=8,
        metavar="N",
        help="trials that are drawn at random and never pruned (default: %(default)s)",
    )
    add(
        "--prune_after",
        type=share,
        default=0.3,
        metavar="SHARE",
        help="of its budget that every trial gets; 1 turns pruning off (default: %(default)s)",
    )
    options, rest = parse(parser, arguments)
    space = read_space(options.space)

    from lightning_rl.experiments.tuning.search import Search
    from lightning_rl.experiments.tuning.tune import (
        BEST_CONFIG,
        one_evaluation_env,
        require_same_env,
        require_tunable,
        tune,
    )

    base = checked_method(rest)
    require_tunable(base, options.trials, options.seeds, options.out)
    fixed = [*base.arguments, *as_arguments(one_evaluation_env(base, space))]

    def make_method(values: dict[str, Any]) -> MethodConfig:
        drawn = {each.option: each.as_written(values[each.option]) for each in space if each.option in values}
        return checked_method([*fixed, *as_arguments(values | drawn)], build=False)

    for dimension in space:
        for value in dimension.examples:
            with reworded(InputError, f"In {options.space}, the {dimension.kind} of {dimension.option}: "):
                require_same_env(base, make_method({dimension.option: value}))
    with open_runner(options) as runner:
        search = Search(
            make_method, space, options.out, startup_trials=options.startup_trials, prune_after=options.prune_after
        )
        summary = tune(search, options.trials, options.seeds, runner)
    spread = "" if summary["std"] is None else f" ± {summary['std']:.1f}"
    print(f"{_verdict(summary)} {summary['best_trial']}: {' '.join(map(quoted, as_arguments(summary['settings'])))}")
    print(f"Return on fresh seeds: {summary['mean']:.1f}{spread} (in the search: {summary['search_score']:.1f})")
    limits = summary.get("fresh_limits", {})
    for seed, found in limits.items():
        print(f"Seed {seed}: {found['costs']}")
    if limits and all(found["limits"] == "over" for found in limits.values()):
        raise RunError("With these settings, no fresh seed kept the cost limits.")
    print(f"Use them: lightning-rl fit --config {quoted_path(options.out / BEST_CONFIG)}")


def _verdict(summary: dict[str, Any]) -> str:
    tied, complete = 1 + len(summary["tied_trials"]), summary["complete_trials"]
    if tied == 1:
        return "Best settings, of"
    who = f"All {tied} complete trials" if tied == complete else f"{tied} of the {complete} complete trials"
    return f"{who} tie for the top score, so the search cannot tell their settings apart. It keeps the first,"


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("it should lie between 0 and 1")
    return float(text)
