"""A game of OpenSpiel (Lanctot et al., 2019), with PettingZoo's turn-based interface."""

import importlib
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lightning_rl.envs.failures import EnvFailure
from lightning_rl.envs.making import OPEN_SPIEL
from lightning_rl.spaces.kinds import MASK
from lightning_rl.utils.errors import InputError, import_extra, suggest

UTILITIES = {"ZERO_SUM": "zero_sum", "CONSTANT_SUM": "zero_sum", "GENERAL_SUM": "general_sum", "IDENTICAL": "identical"}


class OpenSpielEnv:
    """Chance moves by itself. Players who would move at once take turns, and are not shown each other's choices."""

    def __init__(self, name: str, /, render_mode: str | None = None, **parameters: Any) -> None:
        """It draws no pictures, which its `metadata` tells whoever asks for a `render_mode`."""
        self.game = game = _load(name, parameters)
        kind = game.get_type()
        self._recalls = kind.provides_information_state_tensor
        if not (self._recalls or kind.provides_observation_tensor):
            raise InputError(f"OpenSpiel's {name} shows its players no tensor, so a network cannot play it.")
        size = game.information_state_tensor_size() if self._recalls else game.observation_tensor_size()
        self._observed = spaces.Box(-math.inf, math.inf, (size,), np.float32)
        self._actions = spaces.Discrete(game.num_distinct_actions())
        self.possible_agents = [f"player_{seat}" for seat in range(game.num_players())]
        self._seats = {name: seat for seat, name in enumerate(self.possible_agents)}
        is_open = kind.information.name == "PERFECT_INFORMATION"
        self.metadata = {"name": name, "utility": UTILITIES[kind.utility.name], "perfect_information": is_open}
        self._random: np.random.Generator | None = None

    @property
    def unwrapped(self) -> "OpenSpielEnv":
        return self

    def observation_space(self, agent: str) -> spaces.Box:
        return self._observed

    def action_space(self, agent: str) -> spaces.Discrete:
        return self._actions

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._random, self._chance_seed = None, seed
        self.agent_selection: str = ""
        self.position, self.agents = self.game.new_initial_state(), list(self.possible_agents)
        self._returns, self._reported = [0.0] * len(self.agents), [0.0] * len(self.agents)
        self._move_on()

    def step(self, action: int | None) -> None:
        if self._is_over:
            self.agents.remove(self.agent_selection)
            self.agent_selection = self.agents[0] if self.agents else ""
            return
        if action not in self.position.legal_actions():  # many games would go on in a broken position
            raise EnvFailure(f"was sent the illegal move {action} for {self.agent_selection}", "Leave action_masks on")
        seat = self._seats[self.agent_selection]
        self._reported[seat] = self._returns[seat]
        self.position.apply_action(action)
        self._move_on()

    def observe(self, agent: str) -> np.ndarray:
        return self.shown(self.position, self._seats[agent])

    def shown(self, position: Any, seat: int) -> np.ndarray:
        """All that the player has seen so far, where the game keeps that, as an observation alone may forget."""
        values = position.information_state_tensor(seat) if self._recalls else position.observation_tensor(seat)
        return np.fromiter(values, np.float32, len(values))

    def last(self, observe: bool = True) -> tuple[np.ndarray | None, float, bool, bool, dict[str, Any]]:
        seat = self._seats[self.agent_selection]
        info = {} if self._is_over else {MASK: np.array(self.position.legal_actions_mask(), bool)}
        obs = self.shown(self.position, seat) if observe else None
        return obs, self._returns[seat] - self._reported[seat], self._is_over, False, info

    def close(self) -> None:
        pass

    def _move_on(self) -> None:
        position = self.position
        while position.is_chance_node():
            position.apply_action(self._drawn(position.chance_outcomes()))
        before, self._returns = self._returns, position.returns()
        self.rewards = {name: self._returns[seat] - before[seat] for name, seat in self._seats.items()}
        self._is_over = position.is_terminal()
        self.agent_selection = self.possible_agents[0 if self._is_over else position.current_player()]

    def _drawn(self, outcomes: list[tuple[int, float]]) -> int:
        if self._random is None:  # only now, since seeding takes as long as several moves
            self._random = np.random.default_rng(self._chance_seed)
        left = self._random.random()
        return next((action for action, chance in outcomes if (left := left - chance) < 0), outcomes[-1][0])


def _load(name: str, parameters: dict[str, Any]) -> Any:
    pyspiel = import_extra("pyspiel", "openspiel", OPEN_SPIEL + name)
    short = name.partition("(")[0]
    if short.startswith("python_"):
        importlib.import_module("open_spiel.python.games")
    if short not in (known := pyspiel.registered_names()):
        raise InputError(f"OpenSpiel has no game {short!r}.{suggest(short, known)}")
    given = pyspiel.game_parameters_from_string(name) | parameters
    del given["name"]
    kinds = (each for each in pyspiel.registered_games() if each.short_name == short)
    parameter_names = next(kinds).parameter_specification if given else ()
    for key in given.keys() - parameter_names:
        offered = ", ".join(parameter_names) or "none"
        raise InputError(f"OpenSpiel's {short} has no parameter {key!r}. It has: {offered}.")
    game = pyspiel.load_game(short, given)
    if (dynamics := game.get_type().dynamics.name) == "MEAN_FIELD":
        raise InputError(f"OpenSpiel's {short} is a mean-field game, which has no players to seat.")
    return pyspiel.convert_to_turn_based(game) if dynamics == "SIMULTANEOUS" else game
