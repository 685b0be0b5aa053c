"""From an offline run's or a student's networks to another algorithm's. Their outputs decide what carries over."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from lightning_rl.agent.agent import Agent
from lightning_rl.model.rebuilding import find_class, fitted_weights, require_matching_spaces, without_targets
from lightning_rl.model.warm_start_record import WarmStartRecord, with_range_of
from lightning_rl.networks.widening import is_widening
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.spaces.actions import Actions
from lightning_rl.training.starting import Spaces, adopt_settings, is_offline
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import left_out

POLICY_SETTINGS = (
    *("hidden", "activation", "layer_norm", "encoder", "extractor", "normalize_obs", "obs_clip"),
    "steady_scaling",
    *("duelling", "hypothesis_size", "hypothesis_hidden"),
    "recurrent",
)
CRITIC_SETTINGS = ("critic_hidden", "critic_norm", "normalize_reward")
PROBES = 32
UNTRIED_HANDICAP = 0.01  # below the mean of the logged choices, so that an untried one does not start as the best

Weights = dict[str, Tensor]
Probes = tuple[Tensor, Tensor]


class Start:
    """How a family of algorithms takes a policy over."""

    takes_critics: ClassVar[bool] = True  # where they give the same values

    @classmethod
    def settings_for(cls, agent: Any) -> dict[str, Any]:
        """These replace its defaults, which are meant for new networks."""
        return {}

    @classmethod
    def policy_weights(cls, agent: Any, source: Agent, probes: Probes) -> Weights:
        """The source's, in the form that the agent's actor needs. The greedy actions must stay as they are."""
        return source.state_dict()


def offline_source(checkpoint: dict[str, Any], agent: Agent) -> Agent | None:
    """The checkpoint's agent, if it learned offline or from a teacher, and its class is at hand."""
    section = checkpoint[SECTION]
    objects = [name for name, value in section["settings"].items() if left_out(value)]
    try:
        if not (is_offline(section) or find_class(section["algorithm"], Agent).imitates):
            return None
        return Agent.from_checkpoint(checkpoint, **{name: getattr(agent, name, None) for name in objects})
    except InputError:  # its weights may still fit as they are
        return None


def start_from_offline(agent: Agent, source: Agent, spaces: Spaces, choices: Any, start: type[Start]) -> None:
    """Build `agent` so that it acts as `source` does. `choices` lists the labels of the env's actions, if known."""
    if not source.has_policy:
        raise InputError(f"A {type(source).__name__} has no policy for {type(agent).__name__} to start from.")
    if isinstance(source.actions.space, Discrete) and isinstance(spaces[1], Discrete):
        _match_choices(source, choices, spaces[1])
    description = source.describe()
    require_matching_spaces(description, *spaces)
    shaping = {"critic_norm": getattr(source, "critic_norm", False)} | source.settings
    if agent.unchosen_activation is not None:  # whose default is not the source's
        shaping["activation"] = source.activation_or("relu")
    names = (*POLICY_SETTINGS, *CRITIC_SETTINGS * start.takes_critics)
    taken = adopt_settings(
        agent, start.settings_for(agent) | {name: shaping[name] for name in names if name in shaping}
    )
    record = WarmStartRecord(
        settings=taken,
        fixes_observations=True,
        fixes_rewards=start.takes_critics and source.reward_scaler is not None,
        has_new_critics=not start.takes_critics,
        squashes=source.actions.bounded,
    )
    agent.warm_start_record = record = with_range_of(description, record, spaces[1])
    agent.part_descriptions, agent.input_form = dict(source.part_descriptions), source.input_form
    agent.build_for(*spaces)

    new, probes = without_targets(agent), _probes(source)
    known_action, known_value = _outputs(source, probes)
    saved = start.policy_weights(agent, source, probes)
    has_same_networks = _shapes(agent.state_dict()) == _shapes(saved)
    if not start.takes_critics:
        saved = {key: value for key, value in saved.items() if key.startswith(("preprocessor.", "actor."))}
    weights = saved if has_same_networks else _carried_over(new, saved)
    agent.load_state_dict(fitted_weights(agent, weights))
    action, value = _outputs(agent, probes)
    # With the same networks a variant may well act in a way of its own.
    if not has_same_networks and not (_policy_fits(new, saved) and _agree(action, known_action)):
        raise InputError(_refusal(agent, source))
    if start.takes_critics and (known_value is None or value is None or not _agree(value, known_value)):
        agent.warm_start_record = replace(record, has_new_critics=True)
        agent.build_for(*spaces)
        carried = {key: value for key, value in weights.items() if not key.startswith(("critics.", "target_"))}
        agent.load_state_dict(fitted_weights(agent, without_targets(agent) | carried))


def output_layer(weights: Weights) -> tuple[str, str]:
    """The keys of the policy's last weight and bias."""
    *_, weight, bias = _policy_keys(weights)
    return weight, bias


def _shapes(weights: Weights) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}


def _policy_keys(weights: Weights) -> list[str]:
    """In order, as dropout shifts the layers' numbers."""
    return [key for key in weights if key.startswith(("features.actor.", "actor.", "q.")) and not is_widening(key)]


def _policy_fits(new: Weights, saved: Weights) -> bool:
    return [new[key].shape for key in _policy_keys(new)] == [saved[key].shape for key in _policy_keys(saved)]


def _carried_over(new: Weights, saved: Weights) -> Weights:
    renamed = dict(zip(_policy_keys(new), _policy_keys(saved), strict=False))
    found = {key: saved.get(renamed.get(key, key), value) for key, value in new.items()}
    return {key: found[key] if found[key].shape == value.shape else value for key, value in new.items()}


def _probes(source: Agent) -> tuple[Tensor, Tensor]:
    """Packed observations that are spread as those it learned from."""
    random, preprocessor = torch.Generator().manual_seed(0), source.preprocessor
    continuous = torch.randn(PROBES, preprocessor.continuous, generator=random)
    if (normalizer := preprocessor.normalizer) is not None:
        continuous = normalizer.center + (continuous / normalizer.scale).where(normalizer.scale > 0, 0)
    choices = [torch.randint(each.start, each.stop, (PROBES, 1), generator=random) for each in preprocessor.choices]
    pixels = torch.randint(256, (PROBES, source.observations.pixel_size), generator=random, dtype=torch.uint8)
    return torch.cat([continuous, *choices, torch.ones(PROBES, source.observations.layout.mask)], dim=1), pixels


def _outputs(agent: Agent, probes: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor | None]:
    """The greedy actions, and their values in the env's units if it has any."""
    with agent.acting.inference(seed=0):
        memory = torch.zeros(PROBES, agent.memory_size)
        action, *_ = agent.decide(*probes, memory, torch.zeros(PROBES), "greedy")
        return action, agent.appraise_packed(*probes, memory).get("value")


def _agree(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and torch.allclose(ours.float(), theirs.float(), atol=1e-5)


@torch.no_grad()
def _match_choices(source: Agent, choices: Any, space: Discrete) -> None:
    """Give the source one output for each of the env's actions, in their order."""
    own = source.actions.space
    logged = list(source.actions.labels or _numbers(own))
    wanted = choices if isinstance(choices, list) else list(_numbers(space))
    is_listed = len(wanted) == space.n and set(logged) <= set(wanted)
    if not source.actions.labels and own.n == space.n and (not is_listed or _had_env(source)):
        return  # numbered as the env's actions are
    if not is_listed:
        raise InputError(
            f"The checkpoint's actions are {logged}, but the env's are {space}. In action_choices, give each of the "
            f"env's {space.n} actions its label, in order. Any label will do for one that the log never took."
        )
    for network in (child for name, child in source.named_children() if name in ("actor", "q", "target_q")):
        last = [layer for layer in network.modules() if isinstance(layer, nn.Linear)][-1]
        for name, handicap in (("weight", 0), ("bias", UNTRIED_HANDICAP)):
            tensor = getattr(last, name)
            state_value, outputs = tensor.split([len(tensor) - len(logged), len(logged)])  # the first only if duelling
            untried = outputs.mean(dim=0) - handicap
            outputs = torch.stack([outputs[logged.index(each)] if each in logged else untried for each in wanted])
            setattr(last, name, nn.Parameter(torch.cat([state_value, outputs])))
    source.actions = Actions(space)


def _numbers(space: Discrete) -> range:
    return range(space.start, space.start + space.n)


def _had_env(source: Agent) -> bool:
    return bool(source.provenance.loaded_data and source.provenance.loaded_data["settings"].get("env"))


def _refusal(agent: Agent, source: Agent) -> str:
    name, theirs = type(agent).__name__, source.settings
    start = f"{name} cannot start from this {type(source).__name__}"
    relative = "DQN" if source.actions.choices else "ALH" if "hypothesis_size" in theirs else "TD3"
    differing = [
        f"{each} is {theirs[each]} there and {agent.stored(each)} here"
        for each in POLICY_SETTINGS
        if each in theirs and each in agent.setting_types and theirs[each] != agent.stored(each)
    ]
    if differing:
        return f"{start}, as their networks differ: {', '.join(differing)}. Leave that out to take the checkpoint's."
    advice = "" if name == relative else f" Fine-tune it with {relative}."
    return f"{start}, as their networks differ and it would not act the same.{advice}"
