"""Writing results as pages and sheets, into a folder and without harming what else is there."""

import base64
import csv
import hashlib
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from lightning_rl.utils.errors import InputError, reworded
from lightning_rl.utils.files import set_aside
from lightning_rl.utils.messages import printable, spreadsheet_text

# The checksums of what we wrote. A file that does not match is someone's work, even if it began as ours.
MANIFEST = ".report_checksums"


def write_files(out: Path, files: dict[str, bytes], checksums: str = MANIFEST) -> None:
    """Set aside what differs of an earlier report. Refuse, with nothing changed, if another file is in the way."""
    with reworded(OSError, f"Cannot write the report to {out}: "):
        ours = _earlier_report(out, checksums)
        in_the_way = [
            name for name in files if name not in ours and ((out / name).exists() or (out / name).is_symlink())
        ]
        if in_the_way:
            raise InputError(
                f"{out} holds {', '.join(in_the_way)}, which no report wrote or which changed since. "
                "Move what is in the way, or choose another --out."
            )
        out.mkdir(parents=True, exist_ok=True)
        entries = "".join(f"{_entry(name, data)}\n" for name, data in files.items())
        with tempfile.TemporaryDirectory(dir=out, prefix=".") as staging:
            for name, data in {**files, checksums: entries.encode()}.items():
                Path(staging, name).write_bytes(data)
            # Old and new files are both listed until the swap is done, in case it is interrupted.
            with (out / checksums).open("a", encoding="utf-8") as manifest:
                manifest.write(entries)
            for name in ours:
                if (out / name).read_bytes() != files.get(name):
                    set_aside(out / name)
            for name in [*files, checksums]:
                Path(staging, name).replace(out / name)


def _earlier_report(out: Path, checksums: str) -> set[str]:
    if not (out / checksums).exists():
        return set()
    entries = set((out / checksums).read_text(encoding="utf-8", errors="replace").splitlines())
    names = {entry.partition("  ")[2] for entry in entries}
    candidates = (path for path in out.iterdir() if path.name in names and path.is_file())
    return {path.name for path in candidates if _entry(path.name, path.read_bytes()) in entries}


def _entry(name: str, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}  {name}"


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Names stay text in a spreadsheet, and in one cell even where it splits on semicolons."""
    import pandas as pd  # slow to import, and `test` seldom writes a table

    table = pd.DataFrame([list(map(_cell, row)) for row in rows], dtype=object)
    return str(table.to_csv(header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n"))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return float(f"{value:.10g}") if isinstance(value, float) else value


def render(template: str, **values: Any) -> bytes:
    """`template` is a path below `experiments`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lightning_rl.experiments", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(template).render(**values).encode()
