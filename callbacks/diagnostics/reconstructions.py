"""A VAE's inputs above their reconstructions."""

import numpy as np
import torch
from PIL import Image

from lightning_rl.callbacks.diagnostics.base import Diagnostic
from lightning_rl.callbacks.diagnostics.scene import Scene
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.envs.display import enlarged
from lightning_rl.networks.encoders import unit_images
from lightning_rl.utils.errors import InputError

COLUMNS = 8


class Reconstructions(Diagnostic):
    """Draws held-out frames, or else training frames, as `pictures/reconstructions.png`.

    Args:
        every: Evaluations between pictures. The run's last evaluation is always drawn.
    """

    def check(self, data: RunData) -> None:
        if not isinstance(data, OfflineData) or data.dataset is None:
            raise InputError("Reconstructions needs a VAE, and a dataset of frames in an OfflineData.")

    def check_agent(self, agent: AgentView) -> None:
        if not hasattr(agent, "reconstruct"):
            raise InputError(f"Reconstructions needs a VAE, not {type(agent).__name__}.")

    def draw(self, scene: Scene) -> None:
        stream = scene.agent.run.stream
        self._draw_rows(scene, stream.held_out or stream.rows)

    def draw_test(self, scene: Scene) -> None:
        assert isinstance(scene.data, OfflineData)
        training, held_out = scene.data.split(1, scene.agent.observations)
        self._draw_rows(scene, held_out or training)

    def _draw_rows(self, scene: Scene, rows: LoggedRows) -> None:
        agent = scene.agent
        pixels = rows.gather(np.linspace(0, len(rows) - 1, COLUMNS).astype(int)).pixels
        images = unit_images(pixels.to(agent.device), agent.shape)
        pairs = torch.stack([images, agent.reconstruct(images).float()])  # [2, column, channel, height, width]
        newest = pairs[:, :, -3:] if pairs.shape[2] % 3 == 0 else pairs[:, :, -1:].expand(-1, -1, 3, -1, -1)
        grid = (
            torch.nn.functional.pad(newest, (1, 1, 1, 1), value=0.5).permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
        )
        picture = Image.fromarray((255 * grid).round().byte().cpu().numpy())
        scene.publish("reconstructions", enlarged(picture, images.shape[-1]))
