"""From a checkpoint's description of an agent back to the agent, without importing anything that it names."""

import copy
import sys
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, TypeVar

import torch
from gymnasium import Space
from torch import Tensor, nn

import lightning_rl
from lightning_rl.data.datasets.nested import layout
from lightning_rl.model.encoder_choice import require_imported
from lightning_rl.model.input_form import InputForm
from lightning_rl.model.warm_start_record import WarmStartRecord
from lightning_rl.networks.masking import MaskedValues
from lightning_rl.networks.recurrent import Recurrent
from lightning_rl.networks.target import Target
from lightning_rl.runs.trust import TRAINING_CODE
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.description import rebuild_space
from lightning_rl.spaces.kinds import Masked
from lightning_rl.spaces.observations import Observations, leaves_of
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import holds_object, left_out
from lightning_rl.utils.settings import class_path, with_former_defaults

ACCOUNTS = "cost_accounts."


class Buildable(Protocol):
    part_descriptions: dict[str, dict[str, Any]]
    warm_start_record: WarmStartRecord | None
    input_form: InputForm
    cost_limits: dict[str, float]
    automatic_settings: ClassVar[set[str]]

    @classmethod
    def is_automatic(cls, name: str) -> bool: ...

    def build_for(self, observation_space: Space[Any], action_space: Space[Any]) -> None: ...


Kind = TypeVar("Kind", bound=Buildable)


def _descendants(kind: type[Kind]) -> Iterator[type[Kind]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _descendants(child)


def find_class(path: str, base: type[Kind]) -> type[Kind]:
    module, _, name = path.rpartition(".")
    if module == "lightning_rl" and name in lightning_rl.ALGORITHMS:
        kind = getattr(lightning_rl, name)
        if not issubclass(kind, base):
            raise InputError(f"The checkpoint holds a {name}, not a {base.__name__}.")
        return kind
    # By name, since a class that was trained from a script lived in __main__. The newest wins, as in a notebook.
    named = [
        kind
        for kind in _descendants(base)
        if kind.__name__ == name and not class_path(kind).startswith("lightning_rl.")
    ]
    if not named:
        raise InputError(
            f"The checkpoint holds a {path}, which is not an algorithm that has been imported. "
            "If it is yours, import it first."
        )
    return ([kind for kind in named if kind.__module__ == module] or named)[-1]


def rebuild(description: dict[str, Any], base: type[Kind], **overrides: Any) -> Kind:
    """An agent with the described settings and networks, and untrained weights."""
    kind = find_class(description["algorithm"], base)
    for name, value in description["settings"].items():
        if name in TRAINING_CODE and isinstance(value, str):  # acting needs none, and training refuses the mark
            needs_import = ":" in value and not left_out(value) and value.partition(":")[0] not in sys.modules
            overrides.setdefault(name, f"<object {value}>" if needs_import else value)
        if name not in overrides and left_out(value):
            raise InputError(
                f"The agent's {name} was {value}, which was not stored. Pass it again: load(path, {name}=...)"
                + ("." if holds_object(value) else f", or --model.{name} in a command.")
            )
    for name in ("encoder", "extractor"):
        if name not in overrides:
            require_imported(name, description["settings"].get(name))
    agent = kind(**with_former_defaults(kind, description["settings"]) | overrides)
    agent.automatic_settings.update(filter(kind.is_automatic, set(description.get("automatic", ())) - set(overrides)))
    agent.part_descriptions, agent.warm_start_record = dict(description["parts"]), WarmStartRecord.of(description)
    agent.input_form, agent.cost_limits = InputForm.of(description), description.get("cost_limits", {})
    with torch.random.fork_rng([]):  # loading must not shift the random numbers of a run in this process
        agent.build_for(rebuild_space(description["observation_space"]), rebuild_space(description["action_space"]))
    return agent


def warn_of_other_activation(description: dict[str, Any], activation: str | None) -> None:
    """An activation has no weights, so `fitted_weights` cannot notice this difference."""
    saved, given = (each or "relu" for each in (description["settings"].get("activation"), activation))
    if saved != given:
        warnings.warn(
            f"The initial weights were trained with activation={saved}, but this agent has {given}, so they will "
            "act differently.",
            stacklevel=2,
        )


def _target_prefixes(agent: nn.Module) -> dict[str, str]:
    names = {module: name for name, module in agent.named_modules()}
    return {
        f"{name}.network.": f"{names[module.source]}." for module, name in names.items() if isinstance(module, Target)
    }


def without_targets(agent: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights on the CPU. Target networks are left out, as only resuming needs them."""
    prefixes = tuple(_target_prefixes(agent))
    return {
        key: value.to("cpu", copy=True) if isinstance(value, Tensor) else copy.deepcopy(value)
        for key, value in agent.state_dict().items()
        if not key.startswith(prefixes)
    }


def _with_masks(agent: Any, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Weights that never met masks act as before, among the allowed actions: the mask's inputs weigh nothing."""
    weights, own, size = dict(weights), agent.state_dict(), agent.observations.layout.mask
    for name in (f"{name}." for name, module in agent.named_modules() if isinstance(module, MaskedValues)):
        for key in [key for key in weights if key.startswith(name) and not key.startswith(f"{name}network.")]:
            weights[key.replace(name, f"{name}network.", 1)] = weights.pop(key)
    # The mask ends an encoder's features, after which only a recurrent cell reads more.
    places = {
        f"{name}.cell.": each.encoder.size - size for name, each in agent.named_modules() if isinstance(each, Recurrent)
    }
    for key, value in weights.items() if size else ():
        if key in own and getattr(value, "ndim", 0) > 1 and own[key].shape[-1] == value.shape[-1] + size:
            place = next((place for name, place in places.items() if key.startswith(name)), value.shape[-1])
            weights[key] = torch.cat([nn.functional.pad(value[..., :place], (0, size)), value[..., place:]], dim=-1)
    return weights


def fitted_weights(agent: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Saved weights, with absent targets equal to their sources. Refuses weights of other networks."""
    weights, own = _with_masks(agent, weights), agent.state_dict()
    # Acting needs no account of a cost, so the limits may differ.
    weights = {key: value for key, value in weights.items() if key in own or not key.startswith(ACCOUNTS)}
    for target, source in _target_prefixes(agent).items():
        for key in [key for key in weights if key.startswith(source)]:
            weights.setdefault(target + key.removeprefix(source), weights[key])
    weights = {key: value for key, value in own.items() if key.startswith(ACCOUNTS)} | weights
    saved, wanted = (
        {key: "extra state" if key.endswith("_extra_state") else list(value.shape) for key, value in each.items()}
        for each in (weights, own)
    )
    for key in wanted | saved:
        if saved.get(key) != wanted.get(key):
            raise InputError(
                f"The checkpoint's networks differ from this agent's: {key} is {saved.get(key, 'absent')} there and "
                f"{wanted.get(key, 'absent')} here. Use the same algorithm, `hidden`, `critic_hidden`, `layer_norm`, "
                "`encoder`, `extractor`, `recurrent` and normalisers."
            )
    return weights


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
