"""Paths on this machine, and remote ones such as `s3://bucket/run`, which fsspec opens."""

import os
import re
from pathlib import Path
from typing import Any, cast

from lightning_rl.utils.errors import InputError

_URL = re.compile(r"(\w+::)*([A-Za-z][\w+.-]+)://")  # two letters at least, unlike a Windows drive
_CACHES = re.compile(r"^((simplecache|filecache|blockcache|cached)::)+")  # they would serve a run's files as they were
_URL_AS_PATH = re.compile(r"[A-Za-z][\w+.-]+:[/\\]")  # pathlib drops the second slash


def is_remote(path: object) -> bool:
    return _URL.match(str(path)) is not None


def as_path(given: Any) -> Path:
    """A remote path becomes a `UPath`, which has the methods of a `Path`."""
    text = _CACHES.sub("", str(given))
    if (url := _URL.match(text)) is None:
        if _URL_AS_PATH.match(text):
            raise InputError(
                f"{text} is a remote path that has lost a slash. Either only a local path works here, "
                "or it was given as a pathlib.Path and not as text."
            )
        return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own fails on a name such as ~old
    import fsspec  # slow to import, and most runs are local
    from upath import UPath

    if url[2] in ("file", "local"):
        return Path(fsspec.url_to_fs(text)[1])
    try:
        fsspec.get_filesystem_class(url[2])
        is_ready = isinstance(given, UPath) and text == str(given)
        path = given if is_ready else UPath(url[0] + text[url.end() :].rstrip("/"))
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {text}: {str(error).rstrip('.')}.") from error
    return cast(Path, path)
