"""Playing a policy whose actions are a log's labels, in an env that numbers its actions."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from lightning_rl.acting.policy import Policy
from lightning_rl.spaces.actions import Actions
from lightning_rl.utils.arrays import Array, place_of, to_place
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log


class RenumberedPolicy(Policy):
    """`numbers` holds the action of `space` for each of the policy's labels."""

    def __init__(self, policy: Policy, space: Discrete, numbers: list[int]) -> None:
        vars(self).update(vars(policy))
        self.actions, self.numbers = Actions(space), np.array(numbers, space.dtype)

    def step(self, vector: Array, pixels: Array, reward: Array) -> tuple[Array, Array]:
        action, position = super().step(vector, pixels, reward)
        return action, to_place(self.numbers, place_of(position))[position]


def numbers_of(policy: Policy, space: Discrete, listed: Any, listed_in_run: Any) -> list[int]:
    """Each list is an `action_choices`: the one that was given for the env, and the one of the policy's own run."""
    labels, actions = policy.actions.labels, list(range(space.start, space.start + space.n))
    order: Any = listed if isinstance(listed, list) else actions if set(labels) <= set(actions) else listed_in_run
    if not isinstance(order, list) or len(order) != space.n or not set(labels) <= set(order):
        raise InputError(
            f"The policy's actions are the labels {list(labels)}, but the env's are {space}. List a label for each "
            "of the env's actions in action_choices (--data.action_choices), in the env's order."
        )
    numbers = [actions[order.index(label)] for label in labels]
    if policy.observations.mask_size and numbers != actions:
        raise InputError(f"The policy reads masks in the order {list(labels)}, but the env's are in the order {order}.")
    log.info(f"In the env, {', '.join(map('{!r} is {}'.format, labels, numbers))}.")
    return numbers
