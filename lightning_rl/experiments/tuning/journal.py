"""Optuna's record of a study, opened so that a kill at any moment does no harm."""

import json
import threading
from pathlib import Path
from typing import Any

from lightning_rl.utils.errors import InputError, import_extra
from lightning_rl.utils.files import replacing

optuna = import_extra("optuna", "tune", "tune")

OPENING = b'{"op_code":0,'  # starts the line that each attempt to open the study adds, even one that then fails


def open_journal(path: Path) -> Any:
    """The caller holds the folder's lock. Optuna's own is a symlink, which outlives a kill and fails on Windows."""
    path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
    if path.exists():
        _drop_cut_line(path)
    journal = optuna.storages.journal
    return journal.JournalStorage(journal.JournalFileBackend(str(path), lock_obj=threading.Lock()))


def _drop_cut_line(path: Path) -> None:
    """Nothing was done on the strength of a line that was never finished."""
    lines = path.read_bytes().splitlines(keepends=True)
    whole = next((index for index, line in enumerate(lines) if not _is_whole(line)), len(lines))
    if not all(line.startswith(OPENING) for line in lines[whole + 1 :]):
        raise InputError(f"Line {whole + 1} of {path} is damaged. Restore the file, or choose another --out.")
    if whole < len(lines):
        with replacing(path) as file:
            file.writelines(lines[:whole])


def _is_whole(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and isinstance(json.loads(line), dict)
    except ValueError:
        return False
