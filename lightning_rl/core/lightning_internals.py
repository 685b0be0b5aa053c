"""Lightning's warnings that assume supervised training, and would only mislead here."""

import warnings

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
