"""The stored figures: a file for each subject, with a line of JSON for each row."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import write_text

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(__file__).with_name("data")
REQUIRED = {"subject", "row", "table", "processor", "current"}
USUAL_PROCESSOR = "Zen 5"  # the page says so once, and a rate names any other

Record = dict[str, Any]  # what is required, and the figures that its table shows


def digest(config: str) -> str | None:
    """Of the settings in a file of the repository, without its comments."""
    path = ROOT / config
    return f"{zlib.crc32(json.dumps(read_yaml(path), sort_keys=True).encode()):08x}" if path.is_file() else None


def is_current(record: Record) -> bool:
    """A changed config outdates a figure by itself. For changed code, `results outdate` has to say so."""
    return record["current"] and all(digest(config) == then for config, then in record.get("configs", {}).items())


def name_of(record: Record) -> str:
    return f"{record['subject']}:{record['row']}"


def read(path: Path) -> list[Record]:
    try:
        records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the figures in {path}: {error}") from error
    if not all(isinstance(each, dict) and each.keys() >= REQUIRED for each in records):
        raise InputError(f"{path} is not a file that --store wrote.")
    return records


def read_all() -> list[Record]:
    return [record for path in sorted(DATA.glob("*.jsonl")) for record in read(path)]


def replaces(new: Record, old: Record) -> bool:
    """A rate, which names its kind of device, stays beside those of other processors until it is outdated."""
    is_same_row = name_of(new) == name_of(old) and new.get("device") == old.get("device")
    return is_same_row and ("device" not in new or new["processor"] == old["processor"] or not old["current"])


def store(new: Record, path: Path | None = None) -> None:
    """By default in the repository's own file for the subject."""
    target = path or DATA / f"{new['subject']}.jsonl"
    found = read(target) if target.exists() else []
    if not path and "measures" in new and new["processor"] != USUAL_PROCESSOR:  # so that the page's times compare
        new = new | {"seconds": next((old["seconds"] for old in found if replaces(new, old) and is_current(old)), None)}
    write(target, [*(old for old in found if not replaces(new, old)), new])


def write(path: Path, records: Iterable[Record]) -> None:
    ordered = sorted(records, key=lambda record: (name_of(record), record["processor"]))
    write_text(path, "".join(f"{json.dumps(record)}\n" for record in ordered), keep=False)
