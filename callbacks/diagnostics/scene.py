"""What a diagnostic looks at, and where its files go: during a run, or in a test of a finished one."""

import io
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from lightning.pytorch import Trainer
from PIL import Image

from lightning_rl.acting.player import PlayPlan
from lightning_rl.callbacks.curves import tensorboard_writers
from lightning_rl.data.run_data import RunData
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from lightning_rl.runs.folder import RunPaths, next_version
from lightning_rl.runs.steps import EndlessEpisode, Step
from lightning_rl.utils.files import replacing
from lightning_rl.utils.paths import as_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TESTS_FOLDER = "diagnostics"


@dataclass
class Scene:
    trainer: Trainer
    agent: Any
    data: RunData
    step: int  # of the run, when the agent had these weights
    plan: PlayPlan  # its seed and its way of acting
    folder: Path | None
    writers: list[Any] = field(default_factory=list)  # TensorBoard's
    checkpoint: Path | None = None  # the one that holds the most of the tested run
    written: list[Path] = field(default_factory=list)  # in this fit or test

    @classmethod
    def of_fit(cls, trainer: Trainer, agent: Any, written: list[Path]) -> Self:
        run, writers = agent.run, tensorboard_writers(trainer)
        return cls(trainer, agent, run.data, agent.progress.steps, PlayPlan(1), run.folder, writers, written=written)

    @classmethod
    def of_test(cls, trainer: Trainer, agent: Any) -> Self:
        """Its folder is a new one, so that nothing of the run or of an earlier test is replaced."""
        data: RunData = trainer.datamodule  # type: ignore[attr-defined]
        step, checkpoint = agent.progress.steps, None if agent.run else agent.provenance.loaded_from
        run_folder = agent.run.folder if agent.run else None
        if trainer.ckpt_path:  # an agent that has trained keeps its own progress when it takes these weights
            checkpoint = as_path(trainer.ckpt_path)
            step = read_checkpoint(checkpoint)[SECTION]["progress"]["steps"]
        if checkpoint and (paths := RunPaths.around(checkpoint)):
            run_folder, checkpoint = paths.root, paths.last if paths.last.is_file() else checkpoint
        root = as_path(trainer.default_root_dir)
        home = run_folder if run_folder and root.resolve() == Path.cwd().resolve() else root
        plan = _test_plan(data, agent.progress.seed_for("test"))
        return cls(trainer, agent, data, step, plan, next_version(home / TESTS_FOLDER), checkpoint=checkpoint)

    @cached_property
    def saved(self) -> dict[str, Any]:
        """The tested run's checkpoint, for what only training can show. Empty if there is none."""
        return read_checkpoint(self.checkpoint) if self.checkpoint else {}

    def saved_state(self, callback: type) -> dict[str, Any]:
        state: dict[str, Any] = self.saved.get("callbacks", {}).get(callback.__qualname__, {})
        return state

    def steps(self, episodes: int, **plan: Any) -> Generator[Step]:
        """The first episodes of the evaluation or test that just ended, played again one after the other."""
        wanted = replace(self.plan, episodes=episodes, **plan or {"wants_observations": True})
        with suppress(EndlessEpisode):  # a picture can do with its beginning
            yield from self.agent.evaluator.play(self.data.evaluation_envs(wanted.envs_wanted), wanted)

    def write(self, name: str | Path, content: bytes) -> None:
        if self.folder is not None:
            is_first = (path := self.folder / name) not in self.written
            with replacing(path, keep=is_first) as file:
                file.write(content)
            self.written += [path] if is_first else []

    def publish(self, name: str, picture: "Figure | Image.Image") -> None:
        """`pictures/<name>.png` holds the latest; TensorBoard keeps each step's."""
        content = io.BytesIO()
        if isinstance(picture, Image.Image):
            picture.save(content, format="png")
        else:
            picture.savefig(content, format="png")
        self.write(RunPaths().pictures / f"{name}.png", content.getvalue())
        for writer in self.writers:
            pixels = np.asarray(Image.open(content).convert("RGB"))
            writer.add_image(f"pictures/{name}", pixels, self.step, dataformats="HWC")


def _test_plan(data: RunData, own_seed: int) -> PlayPlan:
    """The test's episodes, without its watchers."""
    given = data.test_plan or PlayPlan(data.episodes_to_play(None, data.eval_episodes or 10))
    seed = next(seed for seed in (given.seed, data.fixed_seed, own_seed) if seed is not None)
    return PlayPlan(given.episodes, seed, given.explore)


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and most runs draw nothing

    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def option_colours(options: int) -> np.ndarray:
    """[options, RGBA], the same in every picture."""
    from matplotlib import colormaps

    return np.asarray((colormaps["tab10"] if options <= 10 else colormaps["turbo"].resampled(options))(range(options)))
