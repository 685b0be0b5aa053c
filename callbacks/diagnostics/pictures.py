"""Sending a picture to the run folder and to TensorBoard."""

import io
from typing import TYPE_CHECKING

import numpy as np
from lightning.pytorch import Trainer
from PIL import Image

from lightning_rl.callbacks.curves import tensorboard_writers
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and most runs draw nothing

    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def option_colours(options: int) -> np.ndarray:
    """[options, RGBA], the same in every picture."""
    from matplotlib import colormaps

    return np.asarray((colormaps["tab10"] if options <= 10 else colormaps["turbo"].resampled(options))(range(options)))


def publish(trainer: Trainer, agent: AgentView, name: str, picture: "Figure | Image.Image") -> None:
    """`pictures/<name>.png` holds the latest; TensorBoard keeps each step's."""
    content = io.BytesIO()
    if isinstance(picture, Image.Image):
        picture.save(content, format="png")
    else:
        picture.savefig(content, format="png")
    if agent.run.folder is not None:
        with replacing(RunPaths(agent.run.folder).pictures / f"{name}.png") as file:
            file.write(content.getvalue())
    for writer in tensorboard_writers(trainer):
        writer.add_image(
            f"pictures/{name}", np.asarray(Image.open(content).convert("RGB")), agent.progress.steps, dataformats="HWC"
        )
