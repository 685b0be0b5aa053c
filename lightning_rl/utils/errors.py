"""Failures that the user can act on. The command line prints them as one message, with no traceback."""

import difflib
import importlib
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from lightning_rl.utils.credentials import scrubbed

FAULTS = (Exception, SystemExit)  # of the user's code, whose sys.exit(0) must not pass for a command's success
MAY_QUIT = ("lightning", "argparse", "jsonargparse")  # to end an epoch, or after --help


class LightningRLError(Exception):
    """Base of the errors that this library raises on purpose."""

    def __init__(self, message: str = "") -> None:
        super().__init__(scrubbed(message))


class InputError(LightningRLError, ValueError):
    """An option, env or file that cannot be used."""


class RunError(LightningRLError, RuntimeError):
    """A run that cannot go on, such as after a NaN or on a full disk."""


class EvaluationError(RunError):
    """Evaluation failed on the first of several devices. Every one raises this, so that they can save together."""


class Interrupted(SystemExit):
    """The run was saved and stopped on a signal. The exit status is the shell's usual 128 + signal."""


def failing_on_quit(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call it. A StopIteration or a sys.exit(0) in the user's code would pass for the work's end, so it is an error."""
    try:
        return function(*arguments, **options)
    except (StopIteration, SystemExit) as stop:
        # Who called `exit` counts, since wandb puts a function of its own in that place.
        *_, frame = (each for each, _ in traceback.walk_tb(stop.__traceback__) if each.f_code.co_name != "exit")
        if getattr(stop, "code", None) or frame.f_globals.get("__name__", "").partition(".")[0] in MAY_QUIT:
            raise
        raise RunError(
            f"Your code raised {describe_exception(stop)} before the work was done. "
            "To end a run early, set trainer.should_stop = True."
        ) from stop


@contextmanager
def reworded(kinds: Any, before: str, after: str = "") -> Iterator[None]:
    """An error of these kinds becomes an `InputError`, with its own text between `before` and `after`."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{before}{error}{after}") from error


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known spelling, with a leading space; empty if nothing is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(f'{purpose} needs the "{extra}" extra. In a checkout of lightning_rl: pip install ".[{extra}]"')


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(purpose, extra) from error


def scrub(error: BaseException | None) -> None:
    """Python prints the errors that led to it too, and Gymnasium's quote all of the env's arguments."""
    while error is not None:
        error.args = tuple(scrubbed(each) if isinstance(each, str) else each for each in error.args)
        error = error.__context__


def describe_exception(error: BaseException) -> str:
    """An error from the user's own code, with the line that raised it, for a message that has no traceback."""
    scrub(error)
    frames, libraries = traceback.extract_tb(error.__traceback__)[1:], ("<", sysconfig.get_path("stdlib"))
    ours = [each for each in frames if not (each.filename.startswith(libraries) or "site-packages" in each.filename)]
    where = f" ({Path(ours[-1].filename).name}, line {ours[-1].lineno})" if ours else ""
    return f"{type(error).__name__}: {error}{where}"
