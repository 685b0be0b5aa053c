"""Finds the subcommand, and turns the errors that a user can fix into one message. It imports nothing heavy."""

import argparse
import gc
import importlib
import io
import os
import sys
import threading
import warnings
from itertools import pairwise
from types import ModuleType
from typing import Any

import lightning_rl
from lightning_rl.utils.credentials import scrubbed
from lightning_rl.utils.errors import InputError, LightningRLError, failing_on_quit, scrub, suggest
from lightning_rl.utils.opening import TRUST, taking_credentials, trusting
from lightning_rl.utils.paths import is_remote

COMMANDS = {
    "check": "Try an env with random actions, and report its faults.",
    "fit": "Train an agent, or resume a run.",
    "test": "Play episodes with a checkpoint or a random policy; make a GIF or watch live.",
    "compare": "Play runs and rules on the same episodes, and say which is better.",
    "assess": "Judge a policy from a log alone: better, worse, or cannot tell.",
    "trials": "Train several seeds and configs in parallel.",
    "report": "Draw learning curves and compare scores across runs.",
    "tune": "Search for settings with Optuna.",
    "record": "Write a Minari dataset from a checkpoint or a random policy.",
    "export": "Write a policy as ONNX or torch.export, to run without this library.",
    "configs": "List the shipped configs, or print one.",
}
TRAINING_COMMANDS = ("fit", "trials", "tune")  # the others have no options for a model
EXAMPLES = """examples:
  lightning-rl fit --config ppo/cartpole --out runs/cartpole
  lightning-rl fit --model TD3 --data.env Pendulum-v1 --data.steps 20000
  lightning-rl test --ckpt_path runs/cartpole --gif cartpole.gif

`lightning-rl COMMAND --help` lists a command's options, and `lightning-rl fit --model.help TD3` an algorithm's."""

LOCAL_OPTIONS = ("--out", "--gif", "--trace", "--space", "--data.dataset", "--model.tdm")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    threading.excepthook = _report_thread_error
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr is; a pipe on Windows has no Greek letters
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            failing_on_quit(_dispatch, arguments)
            sys.stdout.flush()
    except LightningRLError as error:
        if os.environ.get("LIGHTNING_RL_TRACEBACK"):
            raise
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as when piped to `head`; Python would flush stdout once more at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:  # from a library's own writes, such as TensorBoard's on a full disk
        if os.environ.get("LIGHTNING_RL_TRACEBACK"):
            raise
        sys.exit(scrubbed(f"error: {error}"))
    except Exception as error:  # such as a logger's, which names its server
        scrub(error)
        raise


def _dispatch(arguments: list[str]) -> None:
    if arguments and arguments[0] in COMMANDS:
        require_local_paths(arguments[0], arguments[1:])
        words = [word for word in arguments[1:] if word != TRUST]
        with trusting(TRUST in arguments), taking_credentials(words) as others:
            _import_command(arguments[0]).main(words if arguments[0] in TRAINING_COMMANDS else others)
        return
    if arguments and not arguments[0].startswith("-"):
        raise InputError(f"There is no command {arguments[0]!r}.{suggest(arguments[0], COMMANDS)}")
    parser = argparse.ArgumentParser(
        "lightning-rl",
        description=lightning_rl.__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=lightning_rl.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    parser.parse_args(arguments or ["--help"])


def _import_command(name: str) -> ModuleType:
    """Importing torch and Lightning makes many objects that never die, and collecting among them is slow."""
    first_import = "torch" not in sys.modules
    gc.disable()
    try:
        return importlib.import_module(f"lightning_rl.cli.{name}")
    finally:
        if first_import:
            gc.freeze()
        gc.enable()


def _report_thread_error(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer hands its error, as on a full disk, to the main thread, which reports it."""
    if not (isinstance(failure.exc_value, OSError) and type(failure.thread).__module__.startswith("tensorboard.")):
        threading.__excepthook__(failure)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(scrubbed(f"warning: {message}"), file=sys.stderr)


def require_local_paths(command: str, arguments: list[str]) -> None:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for option, word in pairwise(["", *words]):
        is_local_option = option in LOCAL_OPTIONS and (command, option) != ("fit", "--out")
        if is_remote(word) and (is_local_option or command == "report"):
            taker = f"{command} {option}" if is_local_option else command
            raise InputError(f"`{taker}` takes only local paths, not {word}.")
