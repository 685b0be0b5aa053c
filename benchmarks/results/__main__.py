"""The stored figures of docs/results.md. A pattern is SUBJECT:ROW, with wildcards, as in 'speed:ppo-*'."""

import argparse
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.results import records
from benchmarks.results.tables import write_page
from benchmarks.shared import rows
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import set_aside

LONGEST_SECONDS = 15 * 60  # for a seed. A longer row is measured only when its name is given in full.


def matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def require_matches(names: list[str], patterns: list[str]) -> None:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f"No row is named {pattern!r}.")


def due(known: dict[str, rows.Row], options: argparse.Namespace) -> dict[str, rows.Row]:
    """Cheapest first, and as many as fit into --minutes."""
    require_matches(list(known), options.patterns)
    chosen, left = {}, 60 * options.minutes
    for name, row in sorted(known.items(), key=lambda item: item[1].cost(options)):
        is_wanted = name in options.patterns or (matches(name, options.patterns) and row.seconds < LONGEST_SECONDS)
        is_possible = row.table and (row.takes_gpu or options.device == "cpu")
        if (
            is_wanted
            and is_possible
            and not rows.is_done(name, row, options)
            and (left := left - row.cost(options)) >= 0
        ):
            chosen[name] = row
    return chosen


def measure(options: argparse.Namespace) -> None:
    """Measure the rows that have no current figure from this processor, cheapest first. Repeat it to go on."""
    rows.complete(options, fit=[])
    known = {name: row for subject in rows.SUBJECTS for name, row in rows.of(subject).items()}
    chosen, total = due(known, options), 0.0
    if not options.list:
        rows.measure(chosen, options)
        return
    print("Minutes  In all  Row")
    for name, row in chosen.items():
        print(f"{row.cost(options) / 60:7.1f}{(total := total + row.cost(options)) / 60:8.0f}  {name}")


def merge(options: argparse.Namespace) -> None:
    """Take in the figures that --store wrote on another machine."""
    found = [record for path in options.files for record in records.read(path)]
    if strangers := {record["subject"] for record in found} - set(rows.SUBJECTS):
        raise InputError(f"There is no subject {strangers.pop()!r}.")
    for record in found:
        records.store(record)
    write_page()


def outdate(options: argparse.Namespace) -> None:
    """Mark the figures that a change to the code may have altered, so that they are measured again."""
    names = [records.name_of(record) for record in records.read_all()]
    require_matches(names, options.patterns)
    for path in records.DATA.glob("*.jsonl"):
        found = records.read(path)
        for record in (each for each in found if matches(records.name_of(each), options.patterns)):
            record["current"] = False
            if (begun := rows.folder_of(records.name_of(record), options)).exists():
                set_aside(begun)
        records.write(path, found)
    write_page()


def write(options: argparse.Namespace) -> None:
    """Write the page's tables from the stored figures."""
    write_page()


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for action in (measure, merge, outdate, write):
        purpose = action.__doc__ or ""
        parsers[action] = commands.add_parser(action.__name__, help=purpose.partition("\n")[0], description=purpose)
        parsers[action].set_defaults(action=action)
    parsers[measure].add_argument("patterns", nargs="*", default=["*"])
    parsers[measure].add_argument("--list", action="store_true", help="only list them, with their estimated CPU time")
    parsers[measure].add_argument("--minutes", type=float, default=float("inf"), help="of estimated CPU time, at most")
    parsers[measure].add_argument("--again", action="store_true", help="also those that have a current figure")
    parsers[measure].add_argument("--python", nargs="+", default=[], metavar="PEER=PATH", help="as for `speed`")
    parsers[measure].add_argument("--skip", nargs="+", default=[], metavar="PEER", help="as for `speed`")
    rows.add_options(parsers[measure])
    parsers[merge].add_argument("files", nargs="+", type=Path)
    parsers[outdate].add_argument("patterns", nargs="+")
    parsers[outdate].add_argument("--out", type=Path, default=rows.OUT, help="where unfinished rows are set aside")
    options = parser.parse_args(arguments)
    options.action(options)
