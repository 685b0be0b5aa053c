"""Maps of an agent's options on Four Rooms."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from lightning_rl.callbacks.diagnostics.base import as_agent_sees
from lightning_rl.callbacks.diagnostics.option_usage import OptionDiagnostic
from lightning_rl.callbacks.diagnostics.scene import Scene, new_figure, option_colours
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.four_rooms import CELLS, MOVES, WALLS, FourRooms

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Maps(NamedTuple):
    termination: np.ndarray  # [option, cell]
    action: np.ndarray  # [option, cell]
    preferred: np.ndarray  # [cell]


@torch.no_grad()
def measure_maps(agent: Any) -> Maps:
    features, _, logits = agent.heads(as_agent_sees(agent, np.arange(len(CELLS))))
    actions = [
        agent.policies(features, torch.full((len(CELLS),), option, device=agent.device)).mode()
        for option in range(agent.options)
    ]
    maps = logits.sigmoid().T, torch.stack(actions), agent.option_preferences(features).argmax(dim=-1)
    return Maps(*(each.cpu().numpy() for each in maps))


class FourRoomsMaps(OptionDiagnostic):
    """Draws each option's chance of ending and greedy action in every cell, and the option preferred there.

    Args:
        every: Evaluations between pictures. The run's last evaluation is always drawn.
    """

    def check(self, data: RunData) -> None:
        self._env = self.require_env(data.recipe, FourRooms)

    def draw(self, scene: Scene) -> None:
        progress, maps = scene.agent.progress, measure_maps(scene.agent)
        self._env.follow_run(progress.seed, progress.episode_count)
        self._env.reset(seed=0)  # which puts the goal where the training envs have it
        scene.publish("option_maps", options_picture(maps, self._env.goal, scene.step))
        scene.publish("preferred_option", preferred_picture(maps, self._env.goal, scene.step))


def options_picture(maps: Maps, goal: int, step: int) -> "Figure":
    from matplotlib.colors import LinearSegmentedColormap

    shades = LinearSegmentedColormap.from_list("termination", ["white", "orangered"])  # light enough for black arrows
    options = len(maps.termination)
    columns = min(options, 2 if options <= 4 else 4)
    rows = math.ceil(options / columns)
    figure = new_figure(3.2 * columns + 1.2, 3.3 * rows + 0.4)
    for option in range(options):
        axes = figure.add_subplot(rows, columns, option + 1, title=f"option {option}")
        image = _draw_map(axes, maps.termination[option], maps.action[option], goal, cmap=shades, vmin=0, vmax=1)
    figure.colorbar(image, ax=figure.axes, label="chance of ending, β", shrink=0.8)
    figure.suptitle(f"Terminations and actions at step {step:,}")
    return figure


def preferred_picture(maps: Maps, goal: int, step: int) -> "Figure":
    from matplotlib.colors import ListedColormap

    figure, options = new_figure(5.4, 4.7), len(maps.termination)
    axes = figure.add_subplot(title=f"Preferred option and its action at step {step:,}")
    action, colours = maps.action[maps.preferred, np.arange(len(CELLS))], ListedColormap(option_colours(options))
    image = _draw_map(axes, maps.preferred, action, goal, cmap=colours, vmin=-0.5, vmax=options - 0.5)
    figure.colorbar(image, ax=axes, label="option", ticks=range(0, options, math.ceil(options / 16)), shrink=0.8)
    return figure


def _draw_map(axes: "Axes", values: np.ndarray, action: np.ndarray, goal: int, **colouring: Any) -> Any:
    """A colour and an arrow in each cell, and a star on the goal."""
    rows, columns = CELLS.T
    grid = np.full(WALLS.shape, np.nan)
    grid[rows, columns] = values
    axes.set(xticks=[], yticks=[], facecolor="0.25")  # the walls are left blank, so this shows
    image = axes.imshow(grid, **colouring)
    acts = np.arange(len(CELLS)) != goal
    down, right = 0.65 * np.array(MOVES)[action[acts]].T
    axes.quiver(columns[acts], rows[acts], right, down, pivot="middle", angles="xy", scale_units="xy", scale=1)
    axes.scatter(columns[goal], rows[goal], s=200, marker="*", color="white", edgecolors="black")
    return image
