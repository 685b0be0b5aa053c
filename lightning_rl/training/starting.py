"""Starting a run from trained weights: `init_from`, or fitting a loaded agent in another env."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Box, Dict

from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.run_data import RunData
from lightning_rl.model.input_form import InputForm
from lightning_rl.model.model import Model
from lightning_rl.model.rebuilding import find_class, fitted_weights, require_matching_spaces, warn_of_other_activation
from lightning_rl.model.warm_start_record import WarmStartRecord, bounds_of, have_same_bounds, with_range_of
from lightning_rl.networks.widening import is_widening
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.spaces.description import describe_space, rebuild_space
from lightning_rl.spaces.kinds import MASK, Masked
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import left_out
from lightning_rl.utils.settings import with_former_defaults

Spaces = tuple[Space[Any], Space[Any]]
# Settings that shape a policy or its values, and that the weights do not tell, or whose defaults have changed.
UNSEEN = (
    *("activation", "widen_actions", "obs_clip", "return_bound"),
    *("steady_scaling", "normalize_obs", "normalize_reward"),
)


def learns_offline(kind: type) -> bool:
    return issubclass(getattr(kind, "data_kind", object), OfflineData)


def is_offline(section: dict[str, Any]) -> bool:
    try:
        return learns_offline(find_class(section["algorithm"], Model))
    except InputError:  # a class that is not imported
        return str((section.get("data") or {}).get("kind")).endswith("OfflineData")


def adopt_settings(agent: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Give the agent these settings where it has its defaults. Returns those that changed."""
    defaults, own = agent.default_settings(), agent.settings
    taken = {
        name: value
        for name, value in settings.items()
        if name in own and own[name] == defaults.get(name) != value and not left_out(value)
    }
    agent.is_built = False  # the networks are made anew
    for name, value in taken.items():
        setattr(agent, name, value)
    return taken


def restore_warm_start(agent: Model, section: dict[str, Any]) -> None:
    """Give the agent the record of a saved run. Where that differs from its own, it needs new networks."""
    saved, form = WarmStartRecord.of(section), InputForm.of(section)
    differs = saved != agent.warm_start_record or form.columns not in ({}, agent.input_form.columns)
    differs |= form.state_origin != agent.input_form.state_origin
    differs |= agent.is_built and form.privileged != agent.input_form.privileged
    agent.warm_start_record, agent.part_descriptions = saved, dict(section["parts"])
    agent.read_inputs_as(form)
    if differs:
        adopt_settings(agent, saved.settings if saved else {})


def obeying_masks(checkpoint: dict[str, Any], observed: Space[Any]) -> dict[str, Any]:
    """As if it had met the masks of this space, unless it has read them as an ordinary part of its observations."""
    own = rebuild_space(checkpoint[SECTION]["observation_space"])
    if not isinstance(observed, Masked) or (isinstance(own, Dict) and MASK in own.spaces):
        return checkpoint
    masked = describe_space(Masked(own, observed.size))
    return checkpoint | {SECTION: checkpoint[SECTION] | {"observation_space": masked}}


def start_from_weights(agent: Model, checkpoint: dict[str, Any], spaces: Spaces) -> None:
    """From a checkpoint that has the agent's own networks."""
    section = checkpoint[SECTION]
    require_matching_spaces(section, *spaces)
    record = WarmStartRecord.of(section) or WarmStartRecord()
    stored = with_former_defaults(type(agent), section["settings"])
    settings = record.settings | {name: value for name, value in stored.items() if name in UNSEEN}
    adopt_settings(agent, settings)
    own, defaults = agent.settings, agent.default_settings()
    settings = {name: value for name, value in settings.items() if own.get(name) == value != defaults.get(name)}
    if learns_offline(type(agent)):
        _warn_of_other_range(rebuild_space(record.action_range or section["action_space"]), spaces[1])
        agent.warm_start_record = WarmStartRecord(settings=settings) if settings else None
    else:
        if is_offline(section):
            record = replace(record, fixes_observations=True, fixes_rewards=True)
        agent.warm_start_record = with_range_of(section, replace(record, settings=settings), spaces[1])
    agent.part_descriptions, agent.input_form = dict(section["parts"]), InputForm.of(section)
    agent.build_for(*spaces)
    new = {key: value for key, value in agent.state_dict().items() if is_widening(key) and key.startswith("actor.")}
    try:
        agent.load_state_dict(fitted_weights(agent, new | checkpoint["state_dict"]))
    except InputError as error:
        saved, name = section["algorithm"].rpartition(".")[2], type(agent).__name__
        if saved == name:
            raise
        advice = " To fine-tune it online, use TD3, or DQN for discrete actions." if is_offline(section) else ""
        raise InputError(f"{name} cannot start from this {saved}.{advice} {error}") from error
    warn_of_other_activation(section, agent.settings.get("activation"))


def require_same_privileged(agent: Model, data: RunData) -> None:
    """Trained weights read the keys that they were trained on."""
    own, wanted = list(agent.input_form.privileged or ()), data.privileged_keys()
    if data.privileged is not None and own != wanted:
        raise InputError(
            f"The policy was trained with privileged={own}, which cannot change to {wanted}. "
            "To get one that reads other keys, make it the teacher of DAgger."
        )
    if read := [key for key in wanted if key not in own]:
        warnings.warn(
            f"The policy reads {read}, as it was trained to, and so cannot act without them. If that is meant, set "
            f"privileged={own}. If not, make it the teacher of DAgger.",
            stacklevel=2,
        )


def announcement(agent: Model) -> Iterator[str]:
    """What the policy does not read, and what a new run took from its checkpoint beyond weights."""
    if keys := agent.input_form.privileged:
        yield f"The policy never reads the privileged keys {list(keys)}. To let it, set privileged=[]."
    if (record := agent.warm_start_record) is None:
        return
    if record.settings:
        yield f"To suit the checkpoint: {', '.join(f'{name}={value}' for name, value in record.settings.items())}."
    if (updates := getattr(agent, "critic_warmup", 0) - record.critic_updates) > 0 and record.has_new_critics:
        yield f"Only the policy carries over. It stays fixed for the first {updates:,} updates, which learn its values."
    if line := _describe_range(agent):
        yield line


def _describe_range(agent: Model) -> str | None:
    """A line for the user, where the env has actions that the policy's range lacks."""
    described, space = agent.warm_start_record and agent.warm_start_record.action_range, agent.actions.space
    if not described:
        return None
    kept = rebuild_space(described)
    assert isinstance(kept, Box)
    if ((kept.low <= space.low) & (kept.high >= space.high)).all():
        return None
    ranges = f"the checkpoint's action range {bounds_of(kept)}", f"the env's {bounds_of(space)}"
    if getattr(agent, "widen_actions", False):
        return f"The policy starts in {ranges[0]}, and may learn to use {ranges[1]}."
    advice = " With widen_actions it may learn to use all of that." if "widen_actions" in agent.setting_types else ""
    return f"The policy keeps to {ranges[0]}, within {ranges[1]}.{advice}"


def _warn_of_other_range(trained: Space[Any], space: Space[Any]) -> None:
    """An offline run must be able to give its own log's actions, so it takes that range."""
    if isinstance(trained, Box) and isinstance(space, Box) and not have_same_bounds(trained, space):
        warnings.warn(
            f"The checkpoint acts in {bounds_of(trained)} and this run in {bounds_of(space)}, so the policy starts "
            "with its actions stretched. Give both runs the same action_range to avoid that.",
            stacklevel=2,
        )
