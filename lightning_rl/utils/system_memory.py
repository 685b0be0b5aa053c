"""Refusing sizes that cannot fit, before anything is allocated."""

import psutil

from lightning_rl.utils.errors import InputError


def require_memory(needed: int, what: str, remedy: str) -> None:
    total = psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB, but this machine has {total / 1e9:,.1f} GB. {remedy}"
        )
