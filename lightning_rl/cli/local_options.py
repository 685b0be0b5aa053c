"""The options that take only a path on this machine."""

from itertools import pairwise

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.paths import is_remote

LOCAL_OPTIONS = ("--out", "--gif", "--trace", "--space", "--data.dataset", "--model.tdm")


def require_local_paths(command: str, arguments: list[str]) -> None:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for option, word in pairwise(["", *words]):
        is_local_option = option in LOCAL_OPTIONS and (command, option) != ("fit", "--out")
        if is_remote(word) and (is_local_option or command == "report"):
            taker = f"{command} {option}" if is_local_option else command
            raise InputError(f"`{taker}` takes only local paths, not {word}.")
