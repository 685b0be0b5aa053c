"""The games of the optional MinAtar package (Young and Tian, 2019). Importing this registers their ids."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from minatar.gym import BaseEnv

GAMES = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
TIME_LIMIT = 10_000  # the package has none, and a good policy can play some games for ever
CELL_PIXELS = 24


class MinAtar(BaseEnv):
    """An episode follows from `np_random` and its own actions alone, so a resumed run can play it again."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 10}  # noqa: RUF012
    seed = None  # the old way to seed, which would go around `np_random`
    _bits: np.random.BitGenerator | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        gym.Env.reset(self, seed=seed)
        if self._bits is not self.np_random.bit_generator:
            self._bits = self.np_random.bit_generator
            self.game.random = self.game.env.random = np.random.RandomState(self._bits)
        self.game.last_action = 0  # or a sticky action could come from the episode before
        return super().reset()

    def render(self) -> Any:
        if (colours := super().render()) is None:
            return None
        return (255 * colours).astype(np.uint8).repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)


def _register() -> None:
    """As in the package, v0 has all six actions and v1 only those that the game uses."""
    warnings.filterwarnings("ignore", r".*MinAtar/\w+-v0 is out of date")  # Gymnasium takes v1 for its successor
    for game in GAMES:
        for version in (0, 1):
            env_id = f"MinAtar/{game.title().replace('_', '')}-v{version}"
            if env_id not in gym.registry:
                options = {"game": game, "use_minimal_action_set": version == 1}
                gym.register(env_id, f"{__name__}:MinAtar", max_episode_steps=TIME_LIMIT, kwargs=options)


_register()
