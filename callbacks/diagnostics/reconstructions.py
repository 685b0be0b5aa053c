"""A VAE's inputs above their reconstructions."""

from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from PIL import Image

from lightning_rl.callbacks.diagnostics.base import Diagnostic
from lightning_rl.callbacks.diagnostics.pictures import publish
from lightning_rl.envs.display import enlarged
from lightning_rl.networks.encoders import unit_images

COLUMNS = 8


class Reconstructions(Diagnostic):
    """Draws held-out frames, or else training frames, as `pictures/reconstructions.png`.

    Args:
        every: Evaluations between pictures. The run's last evaluation is always drawn.
    """

    def draw(self, trainer: Trainer, agent: Any) -> None:
        stream = agent.run.stream
        rows = stream.held_out or stream.rows
        pixels = rows.gather(np.linspace(0, len(rows) - 1, COLUMNS).astype(int)).pixels
        images = unit_images(pixels.to(agent.device), agent.shape)
        pairs = torch.stack([images, agent.reconstruct(images).float()])  # [2, column, channel, height, width]
        newest = pairs[:, :, -3:] if pairs.shape[2] % 3 == 0 else pairs[:, :, -1:].expand(-1, -1, 3, -1, -1)
        grid = (
            torch.nn.functional.pad(newest, (1, 1, 1, 1), value=0.5).permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
        )
        picture = Image.fromarray((255 * grid).round().byte().cpu().numpy())
        publish(trainer, agent, "reconstructions", enlarged(picture, images.shape[-1]))
