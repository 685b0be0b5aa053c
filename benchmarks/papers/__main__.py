"""Trains one of the papers' experiments, prints its table, and writes its CSV and its figure.

    python -m benchmarks papers EXPERIMENT --out FOLDER [OPTIONS OF trials]

The same command resumes. Without --out, it prints the table of the stored results.
"""

import argparse
import contextlib
import re
import sys
from itertools import product
from pathlib import Path

import pandas as pd
import yaml

from benchmarks.papers import plots, records
from benchmarks.papers.experiments import EXPERIMENTS, Experiment, Method, Task
from lightning_rl.cli.main import main as command_line
from lightning_rl.configs import find_config
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError

DOCS = Path(__file__).parents[2] / "docs"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS)
    add("--out", type=Path, help="where to train")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4], help="(default: 0 1 2 3 4)")
    add("--tasks", nargs="+", help="train only these")
    add("--methods", nargs="+", help="train only these")
    add("--full", action="store_true", help="the configs' own sizes and budgets, where the experiment shrinks them")
    add("--published", type=Path, metavar="CSV", help="curves to draw under ALH's: env, method, step, mean")
    add("--store", action="store_true", help="update the stored results, and the manual's table and figure")
    return parser


def slug(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower())


def write_config(method: Method, path: Path) -> None:
    config = read_yaml(find_config(method.config))
    config["model"]["class_path"] = method.class_path or config["model"]["class_path"]
    config["model"]["init_args"].update(method.model)
    config["data"].get("init_args", config["data"]).update(method.data)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")


def train(task: Task, out: Path, arguments: argparse.Namespace, options: list[str]) -> None:
    """One call of `trials` for all methods, so that they can run side by side."""
    files = [out / f"{slug(name)}.yaml" for name in task.methods]
    for method, file in zip(task.methods.values(), files, strict=True):
        write_config(method, file)
    folder = out if len(files) > 1 else out / files[0].stem  # `trials` gives a lone config no folder of its own
    own = f"--model.compile=true {task.options} {'' if arguments.full else task.shrunk}".split()
    words = ["--config", *files, "--seeds", *arguments.seeds, f"--out={folder}", *own, *options]
    with contextlib.redirect_stdout(sys.stderr):
        command_line(["trials", *map(str, words)])


def chosen_tasks(experiment: Experiment, arguments: argparse.Namespace) -> dict[str, Task]:
    methods = list(dict.fromkeys(method for task in experiment.tasks.values() for method in task.methods))
    for given, known in ((arguments.tasks, list(experiment.tasks)), (arguments.methods, methods)):
        if unknown := set(given or ()) - set(known):
            raise InputError(f"{arguments.experiment} has no {min(unknown)!r}. Choose from {known}.")
    wanted = arguments.methods or methods
    return {
        name: task._replace(methods={key: each for key, each in task.methods.items() if key in wanted})
        for name, task in experiment.tasks.items()
        if name in (arguments.tasks or experiment.tasks)
    }


def run(experiment: Experiment, arguments: argparse.Namespace, options: list[str]) -> pd.DataFrame:
    """The CSV is brought up to date after each task. If training is stopped, it gets whatever can be read so far."""
    rows: list[dict[str, object]] = []
    for name, task in chosen_tasks(experiment, arguments).items():
        folder = arguments.out / slug(name)
        unreadable: tuple[type[Exception], ...] = (InputError, OSError, KeyError)
        try:
            train(task, folder, arguments, options)
            unreadable = ()
        finally:
            for method, seed in product(task.methods, arguments.seeds):
                with contextlib.suppress(*unreadable):
                    row = records.row_of(folder / slug(method) / f"seed_{seed}", experiment)
                    rows.append({"task": name, "method": method, **row})
            if rows:
                records.write(pd.DataFrame(rows), arguments.out / f"{arguments.experiment}.csv")
    return pd.DataFrame(rows)


def store(name: str, rows: pd.DataFrame, published: pd.DataFrame | None) -> None:
    records.write(rows, path := records.STORED / f"{name}.csv")
    rows, page = records.read(path), DOCS / "papers.md"
    plots.draw(rows, EXPERIMENTS[name], DOCS / "images" / f"papers-{name}.png", published)
    marked = f"<!-- {name} -->\n\n{records.table(rows, EXPERIMENTS[name])}"
    page.write_text(re.sub(rf"<!-- {name} -->\n\n(\|.*\n)*", marked, page.read_text("utf-8")), "utf-8")


def main(words: list[str]) -> None:
    arguments, options = (parser := make_parser()).parse_known_args(words)
    name, experiment = arguments.experiment, EXPERIMENTS[arguments.experiment]
    try:
        published = arguments.published and pd.read_csv(arguments.published, usecols=["env", "method", "step", "mean"])
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.published}: {error}")
    try:
        if arguments.out:
            rows = run(experiment, arguments, options)
            plots.draw(rows, experiment, arguments.out / f"{name}.png", published)
        elif options or not (records.STORED / f"{name}.csv").exists():
            raise InputError("Give --out, to train.")
        else:
            rows = records.read(records.STORED / f"{name}.csv")
    except InputError as error:
        parser.error(str(error))
    print(records.table(rows, experiment), end="")
    if arguments.store:
        store(name, rows, published)
