"""What the diagnostics' figures share."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import, and most runs draw nothing

    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def option_colours(options: int) -> np.ndarray:
    """[options, RGBA], the same in every picture."""
    from matplotlib import colormaps

    return np.asarray((colormaps["tab10"] if options <= 10 else colormaps["turbo"].resampled(options))(range(options)))
