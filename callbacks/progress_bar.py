"""A progress bar in the run's own steps."""

import sys
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm.auto import tqdm

from lightning_rl.callbacks.protocol import AgentView

LAYOUT = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} steps, {rate_noinv_fmt}, {remaining} left{postfix}"


class StepProgressBar(ProgressBar):
    """Shows steps, speed, time left, the mean return of recent episodes, and the latest evaluation."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bar": None}

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def print(self, *args: Any, sep: str = " ", **kwargs: Any) -> None:
        tqdm.write(sep.join(map(str, args)), **kwargs)

    def on_train_batch_end(self, trainer: Trainer, pl_module: AgentView, *_: Any) -> None:
        progress = pl_module.progress
        if not self._enabled:
            return
        if self._bar is None:
            self._bar = tqdm(
                desc=type(pl_module).__name__,
                initial=min(progress.steps, progress.budget),
                total=progress.budget,
                unit="",
                unit_scale=True,
                bar_format=LAYOUT,
                dynamic_ncols=True,
                miniters=0,
                position=0,  # each stacked trial has a log of its own
                mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 10,  # spare log files
            )
        self._shown = progress
        if self._bar.update(min(progress.steps, progress.budget) - self._bar.n):
            self._describe()

    def on_train_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        if self._bar is not None:
            self._describe()
            self._bar.close()
            self._bar = None

    def on_exception(self, trainer: Trainer, pl_module: AgentView, exception: BaseException) -> None:
        self.on_train_end(trainer, pl_module)

    def _describe(self) -> None:
        progress, notes = self._shown, []
        if not progress.steps:
            notes.append(f"pretraining update {progress.pretraining_updates:,}")
        if recent := progress.episodes.recent():
            notes.append(f"return {recent['return']:.1f}")
        if progress.evaluations:
            notes.append(f"eval {progress.evaluations[-1].mean:.1f}")
        self._bar.set_postfix_str(", ".join(notes))
