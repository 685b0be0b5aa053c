"""Whether an agent can work in given spaces."""

from typing import Any

from gymnasium import Space

from lightning_rl.data.datasets.nested import layout
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.description import rebuild_space
from lightning_rl.spaces.kinds import Masked
from lightning_rl.spaces.observations import Observations, leaves_of
from lightning_rl.utils.errors import InputError


def require_matching_spaces(
    description: dict[str, Any], observation_space: Space[Any], action_space: Space[Any]
) -> None:
    """Bounds may differ, as they do between related tasks; shapes and choices may not."""

    def chosen(space: Space[Any]) -> object:
        parts = ((leaf.path, Actions(leaf.space)) for leaf in leaves_of(space, of="action"))
        return [(path, part.kind, part.space.shape, part.choices, part.labels) for path, part in parts]

    trained_on, acted_in = rebuild_space(description["observation_space"]), rebuild_space(description["action_space"])
    if (is_masked := isinstance(trained_on, Masked)) != isinstance(observation_space, Masked):
        raise InputError(
            f"The agent was trained with{'' if is_masked else 'out'} action masks. "
            f"Give it data with action_masks={is_masked} (--data.action_masks {str(is_masked).lower()})."
        )
    if layout(Observations(trained_on)) != layout(Observations(observation_space)):
        raise InputError(f"The agent was trained to observe {trained_on}, but is given {observation_space}.")
    if chosen(acted_in) != chosen(action_space):
        raise InputError(f"The agent was trained to act in {acted_in}, but is given {action_space}.")
