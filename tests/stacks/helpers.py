import os
import signal
import sys
import warnings
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path

from lightning_rl.experiments.runners.stack_worker import StackWorker
from lightning_rl.experiments.trials.trial import LOG
from lightning_rl.runs.checkpoint import read_checkpoint


def together(size=4, on_start=None, **runs):
    """Call each function with a folder of its name, as a stack's process would. Returns their exit statuses."""
    statuses = {}
    worker = StackWorker(
        lambda words: runs[words[0]](Path(words[0])),
        size,
        lambda folder, status: statuses.update({folder.name: status}),
    )
    for name in runs:
        Path(name).mkdir(exist_ok=True)
        worker.start(Path(name), [name])
    worker.close()
    if on_start:
        on_start(worker)
    with ExitStack() as undo, redirect_stdout(sys.stdout), redirect_stderr(sys.stderr), warnings.catch_warnings():
        for descriptor in (1, 2):
            undo.callback(os.close, copy := os.dup(descriptor))
            undo.callback(os.dup2, copy, descriptor)
        for number in (signal.SIGINT, signal.SIGTERM):
            undo.callback(signal.signal, number, signal.getsignal(number))
        worker.run()
    return statuses


def stacked(size=4, **runs):
    """All of them must finish, with their updates in a stack."""
    for name, status in together(size, **runs).items():
        assert status == 0 and "not stacked" not in log_of(name), log_of(name)


def log_of(folder):
    return Path(folder, LOG).read_text()


def weights(folder):
    return read_checkpoint(Path(folder, "checkpoints", "last.ckpt"))["state_dict"]
