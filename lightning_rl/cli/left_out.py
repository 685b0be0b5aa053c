"""Asking on the command line for the credentials and objects that a run did not store."""

import json
from collections.abc import Iterator
from typing import Any

from lightning_rl.utils.credentials import SECRET
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import quoted
from lightning_rl.utils.plain_values import holds_object, left_out


def require_whole(config: dict[str, Any]) -> None:
    """Ask for all that is lacking at once."""
    trainer = {f"trainer.{name}": value for name, value in config["trainer"].items()}
    lacking = dict(_lacking_options({name: config.get(name) for name in ("model", "data")} | trainer))
    for option, value in lacking.items():
        if holds_object(value):
            raise InputError(
                f"The run's {option} held a Python object, which was not stored: {value}. Give a value in its place "
                f"with --{option}, or work in Python, with trainer.test or trainer.fit(ckpt_path=...)."
            )
    if lacking:
        typed = {option: value if isinstance(value, str) else json.dumps(value) for option, value in lacking.items()}
        raise InputError(
            f"The run did not store its credentials. Give them again, each in the place of {SECRET}: "
            + " ".join(f"--{option} {quoted(text)}" for option, text in typed.items())
        )


def _lacking_options(options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for option, value in options.items():
        if isinstance(value, dict) and "class_path" in value:
            for part, prefix in (("init_args", option), ("dict_kwargs", f"{option}.dict_kwargs")):
                yield from _lacking_options({f"{prefix}.{key}": item for key, item in value.get(part, {}).items()})
        elif left_out(value):
            yield option, _lacking(value)


def _lacking(value: Any) -> Any:
    return {key: _lacking(item) for key, item in value.items() if left_out(item)} if isinstance(value, dict) else value
