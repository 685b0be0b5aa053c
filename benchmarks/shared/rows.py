"""A row is one figure's measurement. Each subject lists its own in rows.py, and this measures and stores them."""

import argparse
import contextlib
import os
import platform
import re
import subprocess
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from benchmarks.results import records
from benchmarks.results.tables import table, write_page
from lightning_rl.utils.errors import InputError, Interrupted, LightningRLError, suggest
from lightning_rl.utils.files import lock_folder, set_aside

SUBJECTS = ("speed", "scores", "games", "limits", "offline", "defaults", "assess", "faults")
OUT = Path("runs/benchmarks")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

Figures = dict[str, Any]


@dataclass(frozen=True)
class Row:
    table: str | None  # of the page. A row without one is printed, and not stored.
    seconds: float  # a rough CPU time for each seed, which orders the work
    measure: Callable[[Path, argparse.Namespace], Figures]  # it resumes from what the folder holds, if it can
    seeds: int = 0  # 0 where --seeds does not apply
    takes_gpu: bool = False

    def seeds_for(self, options: argparse.Namespace) -> list[int]:
        return options.seeds if self.seeds and options.seeds else list(range(self.seeds))

    def cost(self, options: argparse.Namespace) -> float:
        return self.seconds * max(1, len(self.seeds_for(options)))


def of(subject: str) -> dict[str, Row]:
    return {f"{subject}:{name}": row for name, row in import_module(f"benchmarks.{subject}.rows").ROWS.items()}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=OUT, help=f"for the runs; the same command resumes there (default: {OUT})")
    add("--seeds", type=int, nargs="+", help="in place of each row's own")
    add("--jobs", type=int, default=1, help="runs at a time (default: 1)")
    add("--logs", type=Path, metavar="FOLDER", help="holds the D4RL subsets, named like hopper-medium-v2-10k.hdf5")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--processor", metavar="NAME", help="what the page calls this CPU or GPU")
    add(
        "--store", type=Path, metavar="FILE", help="put the figures here, for `results merge`, and leave the page alone"
    )


def complete(options: argparse.Namespace, **more: Any) -> None:
    os.environ.update(ONE_THREAD)
    vars(options).update(more, processor=options.processor or processor(options.device))


def processor(device: str) -> str:
    if device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise InputError("--device cuda needs a GPU, and torch finds none.")
        return torch.cuda.get_device_name().removeprefix("NVIDIA ").partition(" 80GB")[0]
    text = path.read_text() if (path := Path("/proc/cpuinfo")).is_file() else ""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    if (facts.get("vendor_id"), facts.get("cpu family")) == ("AuthenticAMD", "26"):
        return "Zen 5"  # a virtual machine calls every generation "AMD EPYC"
    return facts.get("model name") or platform.processor() or platform.machine()


def commit() -> str:
    with contextlib.suppress(OSError):
        described = ["git", "describe", "--always", "--dirty", "--exclude=*"]
        return subprocess.run(described, cwd=records.ROOT, capture_output=True, text=True).stdout.strip()
    return ""


def folder_of(name: str, options: argparse.Namespace) -> Path:
    return options.out.resolve() / name.replace(":", "/").replace("*", "all")


def is_done(name: str, row: Row, options: argparse.Namespace) -> bool:
    known = records.read_all() + (records.read(options.store) if options.store and options.store.exists() else [])
    found = [each for each in known if (records.name_of(each), each["processor"]) == (name, options.processor)]
    wanted = set(row.seeds_for(options))
    return not options.again and any(
        records.is_current(each) and wanted <= set(each.get("seeds", ())) for each in found
    )


def measure_one(name: str, row: Row, options: argparse.Namespace) -> None:
    folder, (subject, _, short_name) = folder_of(name, options), name.partition(":")
    seeds = {"seeds": row.seeds_for(options)} if row.seeds else {}
    record = {"subject": subject, "row": short_name, "table": row.table, "processor": options.processor}
    record |= {"current": True, "commit": commit(), "torch": metadata.version("torch"), **seeds}
    lock, work = lock_folder(folder), folder / ("changed" if options.fit else "runs")
    try:
        record |= row.measure(work, argparse.Namespace(**vars(options) | seeds))
        print(table(row.table, [record]) if row.table else record, end="\n\n", flush=True)
        if row.table and not options.fit:
            records.store(record, options.store)
            if not options.store:
                write_page()
    finally:
        lock.release()
    set_aside(folder)  # or measuring it again would find these runs finished


def measure(rows: dict[str, Row], options: argparse.Namespace) -> None:
    """A row that fails does not stop the others."""
    failed = []
    for name, row in rows.items():
        if is_done(name, row, options):  # by another command, meanwhile
            continue
        print(f"Measuring {name}", file=sys.stderr)
        try:
            measure_one(name, row, options)
        except Interrupted:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and error.code == 130:
                raise
            is_explained = isinstance(error, LightningRLError | ImportError | SystemExit)
            print(f"{name} failed: {error if is_explained else traceback.format_exc()}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"Not measured: {' '.join(failed)}")


def command(subject: str) -> Callable[[list[str]], None]:
    """The `main` of a subject that is a list of rows."""

    def main(arguments: list[str]) -> None:
        os.environ.update(ONE_THREAD)
        module = import_module(f"benchmarks.{subject}.rows")
        parser = argparse.ArgumentParser(
            description=module.__doc__,
            epilog="Each figure replaces its row in docs/results.md, unless further options change the work.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("rows", nargs="+", metavar="ROW", help=f"any of: {' '.join(module.ROWS)}")
        add_options(parser)
        options, rest = parser.parse_known_args(arguments)
        for name in set(options.rows) - set(module.ROWS):
            parser.error(f"There is no row {name!r}.{suggest(name, module.ROWS)}")
        if options.device == "cuda" and not all(module.ROWS[name].takes_gpu for name in options.rows):
            parser.error("These rows run on a CPU only.")
        complete(options, fit=rest, again=True)
        measure({f"{subject}:{name}": module.ROWS[name] for name in options.rows}, options)

    return main
