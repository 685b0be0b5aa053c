"""Frames as observations."""

from typing import Any

import gymnasium as gym

from lightning_rl.utils.errors import InputError, suggest


class RenderedObservation(gym.wrappers.AddRenderObservation):
    """Replaces each observation with the env's frame. Naming it in `wrappers` also turns rendering on.

    With `keep_state` the observation is a Dict of `pixels` and `state`.
    """

    def __init__(self, env: gym.Env[Any, Any], keep_state: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, keep_state=keep_state)
        super().__init__(env, render_only=not keep_state)


class SelectObservation(gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Replaces a Dict observation with one of its parts, such as a camera, which image wrappers can then take."""

    def __init__(self, env: gym.Env[Any, Any], key: str) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, key=key)
        super().__init__(env)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Dict):
            raise InputError(f"SelectObservation needs a Dict observation, but the space is {space}.")
        if key not in space.keys():  # noqa: SIM118  `in` asks a space whether it contains a sample
            hint = suggest(str(key), space) or f" It has {', '.join(space)}."
            raise InputError(f"The observation has no key {key!r}.{hint}")
        self.key, self.observation_space = key, space[key]

    def observation(self, observation: Any) -> Any:
        return observation[self.key]
