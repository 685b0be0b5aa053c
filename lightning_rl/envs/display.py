"""Showing an env's frames: as a GIF, or live in a window."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import replacing

SHORTEST_DELAY = 20  # milliseconds; browsers slow a GIF down if it asks for less
VISIBLE_SIDE = 128  # pixels


def _picture(frame: Any) -> Image.Image:
    if np.ndim(frame) not in (2, 3):
        raise InputError(f"The env's render() returned {type(frame).__name__}, not an image.")
    return enlarged(Image.fromarray(np.asarray(frame, np.uint8)).convert("RGB"), max(np.shape(frame)[:2]))


def enlarged(picture: Image.Image, side: int) -> Image.Image:
    """Zoom so that frames of `side` pixels can be seen, and stay sharp."""
    zoom = max(1, VISIBLE_SIDE // side)
    return picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)


class Film:
    def __init__(self, fps: float) -> None:
        self.fps = fps
        self.frames: list[Image.Image] = []

    def add(self, frame: Any) -> None:
        self.frames.append(_picture(frame).quantize(method=Image.Quantize.FASTOCTREE))  # a third of the memory

    def gif(self) -> bytes:
        content = io.BytesIO()
        delay = max(SHORTEST_DELAY, round(1000 / self.fps))
        self.frames[0].save(content, "GIF", save_all=True, append_images=self.frames[1:], duration=delay, loop=0)
        return content.getvalue()

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.gif())


class Window:
    def __init__(self, title: str, fps: float) -> None:
        import pygame

        self.pygame, self.fps, self.clock = pygame, fps, pygame.time.Clock()
        pygame.display.init()
        if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
            raise InputError("There is no display to open a window on. --gif needs none.")
        pygame.display.set_caption(title)
        self.screen: Any = None

    def show(self, frame: Any) -> bool:
        """False once the user has closed the window."""
        picture, pygame = _picture(frame), self.pygame
        if self.screen is None:
            self.screen = pygame.display.set_mode(picture.size)
        self.screen.blit(pygame.image.frombytes(picture.tobytes(), picture.size, "RGB"), (0, 0))
        pygame.display.flip()
        self.clock.tick(self.fps)
        return not any(event.type == pygame.QUIT for event in pygame.event.get())
