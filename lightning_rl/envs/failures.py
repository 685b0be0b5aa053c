"""What an env can get wrong in the values that `reset` and `step` return, apart from the observation."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lightning_rl.utils.arrays import to_host
from lightning_rl.utils.errors import FAULTS, Interrupted, describe_exception

SEQUENCES, INFOS = (tuple, list), (dict, list, type(None), Mapping)
CONVERSION = (
    "Make `reset(*, seed=None, options=None)` return `(obs, info)` and `step` return "
    "`(obs, reward, terminated, truncated, info)`, or wrap it in shimmy.GymV21CompatibilityV0"
)


class EnvFailure(Exception):
    """An env raised, returned something unusable, or lost its process. The caller knows the step, and adds it."""

    def __init__(self, what: str, remedy: str = "") -> None:
        super().__init__(what, remedy)
        self.what, self.remedy = what, remedy
        self.env = 0  # which of a batch, where that is known

    def __str__(self) -> str:
        return self.what

    def describe(self, env: str, when: str) -> str:
        return f"The env {env} {self.what} {when}." + (f" {self.remedy}." if self.remedy else "")


def as_failure(error: BaseException) -> EnvFailure:
    if isinstance(error, Interrupted):  # a second Ctrl-C, which only happened to come inside the env
        raise error
    if isinstance(error, EnvFailure):
        return error
    if isinstance(error, TypeError) and "reset() got an unexpected keyword argument" in str(error):
        return old_interface("`reset` does not take `seed` and `options`")
    if isinstance(error, ValueError) and "unpack (expected 5, got 4)" in str(error):  # in a wrapper around it
        return old_interface("`step` returns four values")
    raised_in = "".join(frame.filename for frame in traceback.extract_tb(error.__traceback__)[-1:])
    if isinstance(error, EOFError | ConnectionError) and "multiprocessing" in Path(raised_in).parts:
        return EnvFailure("lost its worker process, which crashed or was killed")
    if "unpack" in str(error) and "expected 5" not in str(error) and "gymnasium" in Path(raised_in).parts:
        return old_interface("`reset` does not return the observation and an info dict")
    return EnvFailure(f"raised {describe_exception(error)}")


@contextmanager
def env_code() -> Iterator[None]:
    """Whatever is raised inside is the env's failure."""
    try:
        yield
    except EnvFailure:
        raise
    except FAULTS as error:
        raise as_failure(error) from error


def closing_alone(env: Any) -> Any:
    """The env, whose `close` cannot end the program as well. That of many a pygame env would."""
    vars(env).setdefault("close", partial(_close, env.close))
    return env


def _close(close: Callable[..., None], **options: Any) -> None:
    try:
        close(**options)
    except SystemExit as stop:
        if isinstance(stop, Interrupted):
            raise


def old_interface(sign: str) -> EnvFailure:
    return EnvFailure(f"has the old Gym interface ({sign})", CONVERSION)


def first_observation(result: Any) -> Any:
    """The observation in what `reset` returned."""
    if not (isinstance(result, SEQUENCES) and len(result) == 2 and isinstance(result[1], INFOS)):
        raise old_interface("`reset` does not return the observation and an info dict")
    return result[0]


def require_five_values(result: Any) -> None:
    count = len(result) if isinstance(result, SEQUENCES) else 1
    if count == 4:
        raise old_interface("`step` returns four values")
    if count != 5:
        raise EnvFailure(f"returned {brief(result)} from `step`, not (obs, reward, terminated, truncated, info),")


def one_number(field: str, value: Any, wanted: str = "number") -> float:
    """An array or tensor of one element will do."""
    try:
        array = to_host(value)
        if array.size == 1 and not isinstance(array.item(), str | bytes):
            return float(array.item())
    except (TypeError, ValueError):
        pass
    raise EnvFailure(f"returned {brief(value)} as `{field}`, which must be one {wanted},")


def one_flag(field: str, value: Any) -> bool:
    number = one_number(field, value, "truth value")
    if not number.is_integer():
        raise EnvFailure(f"returned {brief(value)} as `{field}`, which must be true or false,")
    return bool(number)


def logged_number(key: str, value: Any) -> float:
    try:
        return float(np.mean(to_host(value)))
    except (TypeError, ValueError) as error:
        raise EnvFailure(f"returned info[{key!r}] = {brief(value)}, which is not a number to log,") from error


def brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."
