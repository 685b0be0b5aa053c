"""All that touches Lightning's private names or its loop's counters, and the warnings of its that we silence."""

import warnings
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy

HOOK_NAME = "_current_fx_name"  # the attribute that Lightning sets on a module around every hook

# They assume supervised training, and would only mislead here.
IRRELEVANT = (
    "`max_epochs` was not set",  # the budget ends a run
    "The number of training batches",  # curves are logged by steps, not by batches
    r"Found \d+ module\(s\) in eval mode",  # target networks
    "You're resuming from a checkpoint that ended before the epoch ended",  # the stream's state is in our own section
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",  # between Lightning and torch
    "It is recommended to use `self.log",  # the monitored values are already equal on all ranks
    "Experiment logs directory .* exists and is not empty",  # a resumed run's own
    "Your `IterableDataset` has `__len__` defined",
)


def silence_irrelevant_warnings() -> None:
    for message in IRRELEVANT:
        warnings.filterwarnings("ignore", message, module="lightning|copyreg")


def trains_a_copy(trainer: Trainer) -> bool:
    return isinstance(trainer.strategy, DDPStrategy) and trainer.strategy._start_method != "popen"


def counts_batches(trainer: Trainer) -> bool:
    """Whether the user set a limit or an interval in batches."""
    intervals = trainer.limit_train_batches, trainer.val_check_interval
    saves = any(getattr(callback, "_every_n_train_steps", 0) for callback in trainer.checkpoint_callbacks)
    return saves or trainer.max_steps > 0 or bool(trainer.min_steps) or any(isinstance(each, int) for each in intervals)


def lift_default_epoch_limit(trainer: Trainer) -> None:
    """Lightning's stand-in for "not set" could end a run before its budget."""
    if trainer.max_epochs == 1000 and trainer.max_steps == -1:
        trainer.fit_loop.max_epochs = -1


def advance_global_step(trainer: Trainer) -> None:
    """An empty optimiser step would do the same, at the cost of a small update."""
    counter = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
    counter.increment_ready()
    counter.increment_completed()


def align_loop(loop: dict[str, Any], cycles: int, position: int) -> None:
    """Rewrite Lightning's saved counters as if it had just finished `position` cycles of an epoch.

    Left alone, they would skip or repeat an evaluation, depending on the hook in which the checkpoint was saved.
    """
    stages = ("ready", "started", "processed", "completed")
    loop["epoch_loop.batch_progress"] = {
        "total": dict.fromkeys(stages, cycles),
        "current": dict.fromkeys(stages, position),
        "is_last_batch": False,
    }
    batches = loop["epoch_loop.val_loop.batch_progress"]
    batches.update(total=dict.fromkeys(stages, 0), current=dict.fromkeys(stages, 0), is_last_batch=False)
    begun = loop["epoch_progress"]["total"]["started"]
    done = max(0, begun - bool(position))
    counts = dict(zip(stages, (done + bool(position),) * 2 + (done,) * 2, strict=True))
    loop["epoch_progress"] = {"total": counts, "current": dict(counts)}
