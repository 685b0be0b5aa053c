"""The `report` command."""

import argparse


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lightning-rl report",
        description="Plot learning curves and compare final scores, as figures, CSV, LaTeX and one HTML page.",
        epilog="Example: lightning-rl report runs/ppo runs/trpo --out report",
    )
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a run folder, a Stable-Baselines3 monitor.csv, or a folder with any number of those below it",
    )
    parser.add_argument("--out", default="report", metavar="FOLDER", help="where to write (default: %(default)s)")
    parser.add_argument(
        "--metric",
        default="auto",
        metavar="NAME",
        help="what to plot and score: the `training` or `evaluation` return, or any logged curve, such as loss/critic "
        "(default: training, or evaluation in self-play and where there are no episodes)",
    )
    parser.add_argument(
        "--style",
        default="band",
        choices=["band", "lines"],
        help="the mean with a band of one standard deviation, or one line per run (default: %(default)s)",
    )
    parser.add_argument(
        "--window", type=count, metavar="N", help="to smooth over (default: 50 episodes, or 1 point of a logged curve)"
    )
    parser.add_argument("--max_steps", type=count, metavar="N", help="cut curves at this step, and score runs there")
    parser.add_argument("--monitor_env", metavar="ID", help="the env of monitor files that do not record theirs")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seeds the bootstrap (default: %(default)s)")
    parser.add_argument(
        "--policy",
        dest="policies",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="a rule of yours, or `random`, as a level line from the runs' evaluation episodes; may be repeated",
    )
    parser.add_argument(
        "--label",
        dest="labels",
        action="append",
        nargs=2,
        default=[],
        metavar=("NAME", "TEXT"),
        help="show a method (by its name or its folder), a policy or an env as this text; may be repeated",
    )
    parser.add_argument("--xlabel", metavar="TEXT", help="for the curves' axis of steps")
    parser.add_argument("--ylabel", metavar="TEXT", help="for the axis of the metric")
    parser.add_argument(
        "--width", type=float, default=5.5, metavar="INCHES", help="of the figures (default: %(default)s)"
    )
    options = parser.parse_intermixed_args(arguments)

    # Imported late, so that --help and usage errors do not wait for SciPy and matplotlib.
    from lightning_rl.experiments.report.build import write_report

    print(write_report(**vars(options)))


def count(text: str) -> int:
    """A whole number, which may be written as 1e6 or 1_000_000."""
    number = float(text)
    if not number.is_integer():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(number)
