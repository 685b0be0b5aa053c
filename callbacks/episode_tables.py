"""`episodes.csv` and `evaluations.csv`."""

from collections.abc import Sequence
from typing import Any

from lightning.pytorch import Callback, Trainer

from lightning_rl.utils.errors import RunError
from lightning_rl.utils.files import write_text

HEADERS = {"episodes": "step,return,length\n", "evaluations": "step,mean,std\n"}


def _lines(rows: Sequence[tuple[Any, ...]]) -> str:
    return "".join(f"{row[0]},{row[1]!r},{row[2]!r}\n" for row in rows)


class EpisodeTables(Callback):
    """Appends each finished episode and evaluation. A resumed run first rewrites the tables from its checkpoint."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._written = {name: len(getattr(pl_module.progress, name)) for name in HEADERS}
        for name, header in HEADERS.items() if trainer.is_global_zero else ():
            write_text(pl_module.run.folder / f"{name}.csv", header + _lines(getattr(pl_module.progress, name)))

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        self._append(trainer, pl_module, "episodes")

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._append(trainer, pl_module, "evaluations")

    def _append(self, trainer: Trainer, agent: Any, name: str) -> None:
        rows = getattr(agent.progress, name)[self._written[name] :]
        if rows and trainer.is_global_zero:
            path = agent.run.folder / f"{name}.csv"
            try:
                with path.open("a", newline="") as table:
                    table.write(_lines(rows))
            except OSError as error:
                raise RunError(f"Cannot write {path}: {error.strerror}.") from error
            self._written[name] += len(rows)
