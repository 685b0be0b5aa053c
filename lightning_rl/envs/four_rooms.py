"""Four Rooms with a goal that moves, as in Bacon, Harb and Precup, "The Option-Critic Architecture" (2017)."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from lightning_rl.utils.errors import InputError


def _build_walls() -> np.ndarray:
    walls = np.pad(np.zeros((11, 11), dtype=bool), 1, constant_values=True)
    walls[:, 6] = walls[6, :6] = walls[7, 7:] = True
    for position in _DOORWAY_POSITIONS.values():
        walls[position] = False
    return walls


_DOORWAY_POSITIONS = {"north": (3, 6), "west": (6, 2), "east": (7, 9), "south": (10, 6)}
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # (row, column) change of each action: up, down, left, right
WALLS = _build_walls()  # [13, 13]
CELLS = np.argwhere(~WALLS)  # [104, 2]: the (row, column) of each observation
_CELL_AT = {(row, column): cell for cell, (row, column) in enumerate(CELLS.tolist())}
DOORWAYS = {side: _CELL_AT[position] for side, position in _DOORWAY_POSITIONS.items()}
LOWER_RIGHT_ROOM = tuple(cell for (row, column), cell in _CELL_AT.items() if row > 7 and column > 6)


def _list_outcomes(row: int, column: int) -> list[list[int]]:
    """For each action, 36 equally likely next cells: 24 as intended, and 12 that 2, 3 or 4 neighbours share evenly."""
    here = _CELL_AT[row, column]
    intended = [_CELL_AT.get((row + down, column + right), here) for down, right in MOVES]
    neighbours = [cell for cell in intended if cell != here]
    return [[cell] * 24 + neighbours * (12 // len(neighbours)) for cell in intended]


OUTCOMES = [_list_outcomes(*position) for position in _CELL_AT]  # [cell][action][36]

# Far apart in brightness too, for agents that learn from grey frames.
_WALL, _AGENT, _GOAL, _FLOOR = (30, 32, 40), (215, 50, 50), (100, 215, 130), (245, 245, 245)


class FourRooms(gymnasium.Env[Any, Any]):
    """Reach the goal on a slippery grid. The observation is the agent's cell; the goal is not observed.

    For maps: `walls` is a 13 x 13 boolean array, `cells` has the row and column of each observation, `doorways` maps
    a side such as `east` to a cell, and `goal` is the goal's cell.

    Args:
        move_after: Episodes after which the goal moves from the east doorway into the lower right room; None for never.
        cell_pixels: Side of one cell in rendered frames, which are 13 cells wide.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    walls, cells, doorways = WALLS, CELLS, DOORWAYS

    def __init__(self, move_after: int | None = 1000, cell_pixels: int = 8, render_mode: str | None = None) -> None:
        if move_after is not None and (not isinstance(move_after, int) or move_after < 0):
            raise InputError(f"move_after is a number of episodes, or None for a fixed goal; got {move_after!r}.")
        if not isinstance(cell_pixels, int) or cell_pixels < 1:
            raise InputError(f"cell_pixels must be a whole number, at least 1; got {cell_pixels!r}.")
        self.observation_space = Discrete(len(CELLS))
        self.action_space = Discrete(len(MOVES))
        self.move_after, self.cell_pixels, self.render_mode = move_after, cell_pixels, render_mode
        self.goal = DOORWAYS["east"]
        self.cell = 0
        self._goal_seed: int | None = None
        self._episodes = 0
        self._follows_run = False
        self._has_stepped = False
        grid = np.where(WALLS[..., None], _WALL, _FLOOR).astype(np.uint8)
        self._empty_frame = grid.repeat(cell_pixels, axis=0).repeat(cell_pixels, axis=1)

    def follow_run(self, seed: int, episodes: int) -> None:
        """From the next reset on, place the goal by a run's seed and episode count, so that all its envs agree."""
        self._goal_seed, self._episodes, self._follows_run = seed, episodes, True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        if self._goal_seed is None:
            self._goal_seed = self.np_random_seed
        if self._has_stepped and not self._follows_run:
            self._episodes += 1
        self._has_stepped = False
        moved = self.move_after is not None and self._episodes >= self.move_after
        self.goal = _moved_goal(self._goal_seed) if moved else DOORWAYS["east"]
        start = int(self.np_random.integers(len(CELLS) - 1))
        self.cell = start + (start >= self.goal)  # skips the goal
        return self.cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(MOVES):
            raise InputError(f"Four Rooms' actions are 0 to 3 (up, down, left, right); got {action!r}.")
        outcomes = OUTCOMES[self.cell][action]
        self.cell = outcomes[int(self.np_random.random() * len(outcomes))]
        self._has_stepped = True
        arrived = self.cell == self.goal
        # Reported at every step, since only the time-limit wrapper knows which step of a failure is the last.
        return self.cell, float(arrived), arrived, False, {"is_success": arrived}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame = self._empty_frame.copy()
        for cell, colour in ((self.goal, _GOAL), (self.cell, _AGENT)):
            top, left = CELLS[cell] * self.cell_pixels
            frame[top : top + self.cell_pixels, left : left + self.cell_pixels] = colour
        return frame


def _moved_goal(seed: int) -> int:
    # A stream of its own: the env's generator must serve episodes alone, or they could not be replayed.
    generator = np.random.default_rng([abs(seed), len(CELLS)])
    return LOWER_RIGHT_ROOM[generator.integers(len(LOWER_RIGHT_ROOM))]
