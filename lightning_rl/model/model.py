"""What an agent's settings and spaces decide: networks, optimisers and the acting step."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Discrete
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from lightning_rl.acting.colored_noise import noise_of
from lightning_rl.acting.policy import Policy, RenumberedPolicy, in_env_units
from lightning_rl.acting.shared_policy import SharedPolicy, TeamsPolicy
from lightning_rl.acting.step import Acting, Manner, Mode
from lightning_rl.data.batches import TRANSITION_COLUMNS, Rows, Transitions
from lightning_rl.envs.masks import TURN_OFF
from lightning_rl.model.encoder_choice import (
    EncoderChoice,
    describe_choice,
    make_encoder,
    make_extractor,
    name_of,
    resolved,
)
from lightning_rl.model.input_form import InputForm
from lightning_rl.model.optimizer_set import Learned, OptimizerSet, as_groups
from lightning_rl.model.optimizers import Adam, Optimizer, RAdam, RMSprop
from lightning_rl.model.rebuilding import fitted_weights, rebuild, require_matching_spaces
from lightning_rl.model.schedules import NETWORK_SETTINGS, Schedules, SettingChanges
from lightning_rl.model.teams import build_teams, find_team
from lightning_rl.model.warm_start_record import WarmStartRecord
from lightning_rl.networks.action_noise import recolored
from lightning_rl.networks.cells import GRU, Cell
from lightning_rl.networks.encoders import Encoder, ImageShape, Privileged
from lightning_rl.networks.mlp import MLP, Activation, Critics
from lightning_rl.networks.modes import needs_several_rows
from lightning_rl.networks.normalizers import LIMIT, Preprocessor, RunningMoments
from lightning_rl.networks.privileged import SplitPreprocessor
from lightning_rl.networks.recurrent import Memoryless
from lightning_rl.networks.reward_scalers import BaselineRewardScaler, RewardScaler
from lightning_rl.runs.checkpoint import SECTION, read_checkpoint
from lightning_rl.spaces.actions import Actions, actions_of
from lightning_rl.spaces.description import describe_space, rebuild_space
from lightning_rl.spaces.kinds import Teams, has_slots, nature_in
from lightning_rl.spaces.layout import Layout
from lightning_rl.spaces.observations import Observations
from lightning_rl.spaces.privileged import SplitObservations, observations_of, privileged_keys
from lightning_rl.utils.devices import require_memory
from lightning_rl.utils.errors import InputError, suggest
from lightning_rl.utils.settings import (
    Configurable,
    NonNegative,
    Positive,
    Schedule,
    Share,
    Widths,
    checked,
    class_path,
    plain,
)

HOOK_NAME = "_current_fx_name"  # the attribute that Lightning sets on a module around every hook
# Some algorithms call these and others do not, so a variant of the wrong one may well define them.
USUAL_OVERRIDES = {
    *("make_actor", "make_critic", "make_critics", "actor_loss", "critic_loss", "value_loss", "td_target"),
    *("td_loss", "act", "next_action", "advantages", "minibatches"),
}
Kind = TypeVar("Kind")


class Model(Configurable, LightningModule):
    action_spaces: ClassVar[tuple[str, ...]] = ("Box", "Discrete")
    needs_action_bounds: ClassVar[bool] = False
    takes_images: ClassVar[bool] = True
    takes_masks: ClassVar[bool] = False  # whether it acts and learns by `observations.allowed`
    takes_privileged: ClassVar[bool] = False  # whether it has a critic for them; else privileged keys are left out
    ignores_limits: ClassVar[bool] = False  # whether it takes `cost_limits` only to be judged by them
    imitates: ClassVar[bool] = False  # if so, others start from its policy as they do from an offline one
    has_policy: ClassVar[bool] = True
    scaled_reward_size: ClassVar[float] = 1.0  # the least root mean square that `steady_scaling` gives rewards
    learns_to_mix: ClassVar[bool] = False  # whether it explores by a distribution that it learns
    _untraceable: ClassVar[dict[str, str]] = {
        "_trainer": "it uses the Trainer, as `log` does; use `track`",
        "provenance": "it reads `progress`; use `due` or a schedule",
        "run": "it reads `run`",
    }
    unchosen_activation: ClassVar[Activation | None] = None  # the `activation` that leaves each network its own
    auto_encoders: ClassVar[dict[str, Any]] = {}  # what `encoder: auto` means for "images" and for "planes"
    former_defaults: ClassVar[dict[str, Any]] = {
        "obs_clip": 10.0,
        "scaled_reward_clip": 10.0,
        "normalize_reward": False,
        "steady_scaling": False,
    }

    hidden: Widths = (256, 256)
    """Widths of the hidden layers of each network."""
    critic_hidden: Widths | None = None
    """Widths of the critics' hidden layers, where they differ from `hidden`."""
    activation: Activation | None = None
    """Between hidden layers: `relu`, `tanh`, `sigmoid`, `gelu`, `elu`, `silu`, `leaky_relu` or `mish`."""
    layer_norm: bool = False
    """Put a LayerNorm before each of those activations."""
    lr: Schedule = 3e-4
    """Learning rate: a number, or a schedule such as `{start: 1e-3, end: 0}`."""
    gamma: Share = 0.99
    """Discount factor."""
    normalize_obs: bool = True
    """Standardise continuous observations by their running mean and deviation."""
    obs_clip: Positive | None = LIMIT
    """Limit on the size of an observation that `normalize_obs` has standardised."""
    normalize_reward: bool = True
    """Bring rewards to a standard size, whatever their units. Logged returns stay raw."""
    scaled_reward_clip: Positive | None = None
    """Limit on the size of a reward that `normalize_reward` has scaled. Rare large rewards then count for less."""
    steady_scaling: bool = True
    """Scale in a way that suits any units, and holds still under a good policy. Else by plain running moments."""
    encoder: EncoderChoice = "auto"
    """`auto`, `mlp`, `cnn`, `impala`, `grid`, `{name: cnn, layers: ...}`, `{name: vae, path: ...}`, `module:Class`."""
    extractor: EncoderChoice | None = None
    """In the encoder's place, your own `module:Class` that is built from the observation space and reads all of it."""
    compile: bool | Literal["auto"] = "auto"  # type: ignore[assignment]
    """Run each update as one compiled graph. `auto` does when the run is long enough to repay it."""

    def _finish_construction(self) -> None:
        self.setting_changes = SettingChanges()
        with self.setting_changes.building(self):
            super()._finish_construction()

    def __post_init__(self) -> None:
        self.automatic_optimization = False
        given = {name: self.holder_of(name)[name] for name in self.scheduled_settings()}
        self.schedules = Schedules(
            {name: value for name, value in given.items() if value is not None}, self.pretraining_schedules()
        )
        self.acting = Acting(self, self.decide)
        self.part_descriptions: dict[str, dict[str, Any]] = {}
        self.warm_start_record: WarmStartRecord | None = None
        self.cost_limits: dict[str, float] = {}  # the data's, which its networks were made for
        self.input_form = InputForm()
        self.env_choices: tuple[Discrete, list[int]] | None = None  # the env's action for each label, in playing
        self.is_built = False
        self.memory_size = 0
        self.optimizer_set = OptimizerSet(self)
        self._pretrained: dict[str, Model] = {}
        self.active_parts: list[Any] = []
        self.team_agents: dict[str, Any] = {}  # with several teams, these have the networks
        self.team_name: str | None = None  # of one of those
        self.hparams.update(self.settings)

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning to a setting takes effect, or is refused."""
        if name == HOOK_NAME:  # Lightning sets it 22 times a cycle, and nn.Module's checks are slow
            vars(self)[name] = value
            return
        if name not in self.setting_types:
            super().__setattr__(name, value)
            return
        value = checked(name, value, self.setting_types[name])
        for member in self.team_agents.values() if self.is_built else ():
            setattr(member, name, value)
        is_scheduled = name in self.scheduled_settings() and value is not None
        if self.is_built and value != self.holder_of(name)[name]:
            self.setting_changes.require_free(name, had_tensor=name in self.schedules.values, has_tensor=is_scheduled)
            self.setting_changes.originals.setdefault(name, self.stored(name))
        if is_scheduled:
            self.schedules.set(name, value)
        self.holder_of(name)[name] = value
        self.automatic_settings.discard(name)
        self.hparams.update(self.settings)

    def choose_settings(self, **values: Any) -> None:
        super().choose_settings(**values)
        for name in self.automatic_settings.intersection(values, self.scheduled_settings()):
            self.schedules.set(name, self.holder_of(name)[name])
        self.hparams.update(self.settings)

    # What an algorithm defines.

    def build(self) -> None:
        """Make the networks and optimisers. `self.observations` and `self.actions` are known by now."""
        raise NotImplementedError

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        """A batch of actions, in [-1, 1] or counting from 0."""
        raise NotImplementedError

    def act_with_memory(self, obs: Tensor, memory: Tensor, reward: Tensor, mode: Mode) -> tuple[Tensor, Tensor]:
        """For a policy with state: the action and the next memory, [batch, `memory_size`], which starts as zeros."""
        return self.warm_up(obs) if mode == "warmup" else self.act(obs, explore=mode == "explore"), memory

    def act_with_columns(self, obs: Tensor) -> tuple[Tensor, ...]:
        """An exploring action, then a tensor for each column whose source is `FromPolicy()`."""
        raise NotImplementedError

    def appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        """What `Policy.inspect` shows: tensors with a row for each observation, in the algorithm's own units."""
        return {"greedy_action": self.act_with_memory(obs, memory, memory.new_zeros(len(obs)), "greedy")[0]}

    def warm_up(self, obs: Tensor) -> Tensor:
        return recolored(self.actions.uniform(len(obs), self.observations.allowed(obs)))

    def update(self, batch: Any, *_: Any, **flags: Any) -> None:
        """One update: losses, `minimize` calls and target averaging, in plain tensor code."""
        raise NotImplementedError

    def privileged_size(self) -> int:
        """Numbers for the privileged span that rows hold in the columns `privileged` and `next_privileged`."""
        return 0

    def pretraining_schedules(self) -> dict[str, int]:
        """The settings whose schedules run over a first stage and not the budget, with that stage's updates."""
        return {}

    # What it builds with.

    def make_encoder(self, *, privileged: bool = False) -> Any:
        """A new encoder, as the `encoder` or `extractor` setting asks. By default it passes vectors through.

        Args:
            privileged: Let its features start with the privileged span, for a network that acting does not need.
        """
        encoder = self._plain_encoder()
        for part in self.active_parts:
            encoder = part.wrap_network(encoder, "encoder")
        return self.with_privileged(encoder) if privileged else encoder

    def with_privileged(self, encoder: Any) -> Any:
        """For a critic: the same encoder, whose features start with the privileged span if there is one."""
        layout = self.input_layout
        return Privileged(encoder, layout, self.privileged_images) if layout.privileged else encoder

    @property
    def input_layout(self) -> Layout:
        """Of what encoders are given."""
        return self.preprocessor.layout

    @property
    def privileged_images(self) -> list[ImageShape]:
        observations = self.observations
        return (
            observations.hidden.images if isinstance(observations, SplitObservations) and self.takes_privileged else []
        )

    def make_memoryless_encoder(self) -> Memoryless:
        """One that reads the present observation alone, even with `recurrent`."""
        return Memoryless(self._plain_encoder(), self.preprocessor.layout)

    def make_cell(self, inputs: int, width: int) -> Cell:
        """The memory of one encoder, with `recurrent`: a `Cell`, from `lightning_rl.networks.cells`."""
        return GRU(inputs, width)

    def _plain_encoder(self) -> Encoder:
        # An algorithm that cannot take images reconstructs its inputs, and needs every feature.
        indexes = self.preprocessor.keep_indexes() if self.takes_images else {}
        if self.extractor is not None:
            if self.encoder != "auto":
                raise InputError("Give either encoder or extractor: an extractor reads the whole observation itself.")
            encoder = make_extractor(self.extractor, self.observations.shown, indexes)
        else:
            choice, observations = self._encoder_choice(), self.observations.shown
            size, load_vae = self.preprocessor.size, partial(self.pretrained, "VAE")
            encoder = make_encoder(choice, size, observations.images, load_vae, observations.grid)
            encoder.indexes = indexes
        encoder.read_by(self.preprocessor.layout)
        return encoder

    def _encoder_choice(self) -> EncoderChoice:
        own = self.auto_encoders if self.extractor is None else {}
        return resolved(self.encoder, own, self.observations.shown)

    def make_mlp(
        self,
        inputs: int,
        outputs: int,
        activation: Activation = "relu",
        dropout: float = 0.0,
        *,
        hidden: Sequence[int] | None = None,
    ) -> MLP:
        """An MLP as the settings shape it. `activation` is the algorithm's own, which that setting replaces."""
        hidden, activation = self.hidden if hidden is None else hidden, self.activation_or(activation)
        return MLP(inputs, hidden, outputs, activation, dropout, layer_norm=self.layer_norm)

    def make_network(
        self,
        outputs: int,
        activation: Activation = "relu",
        dropout: float = 0.0,
        output_gain: float | None = None,
        *,
        hidden: Sequence[int] | None = None,
        privileged: bool = False,
    ) -> nn.Sequential:
        """`make_encoder`, then `make_mlp`. With `output_gain` its weights start orthogonal."""
        encoder = self.with_privileged(self.make_encoder()) if privileged else self.make_encoder()
        mlp = self.make_mlp(encoder.size, outputs, activation, dropout, hidden=hidden)
        return nn.Sequential(encoder, mlp if output_gain is None else mlp.orthogonal(output_gain))

    def make_q_networks(self, count: int, encoder: Encoder | None = None) -> Critics:
        """So many critics Q(s, a), as the settings shape them, behind one encoder."""
        encoder = self.with_privileged(self.make_encoder()) if encoder is None else encoder
        hidden = self.hidden if self.critic_hidden is None else self.critic_hidden
        return Critics(
            encoder, self.actions.size, hidden, count, self.activation_or("relu"), layer_norm=self.layer_norm
        )

    def make_reward_scaler(self) -> RewardScaler:
        clip = self.scaled_reward_clip
        return BaselineRewardScaler(self.scaled_reward_size, clip) if self.steady_scaling else RewardScaler(clip)

    def activation_or(self, own: Activation) -> Activation:
        return own if self.activation is None or self.activation == self.unchosen_activation else self.activation

    def adam(
        self, *parts: Learned, lr: str | float = "lr", max_grad_norm: float | None = None, **options: Any
    ) -> Optimizer:
        """An optimiser for these modules, parameters and groups. `lr` is a number, or the name of a setting."""
        return self._add_optimizer(Adam, parts, lr, max_grad_norm, options)

    def radam(
        self, *parts: Learned, lr: str | float = "lr", max_grad_norm: float | None = None, **options: Any
    ) -> Optimizer:
        """As `adam`."""
        return self._add_optimizer(RAdam, parts, lr, max_grad_norm, options)

    def rmsprop(
        self, *parts: Learned, lr: str | float = "lr", max_grad_norm: float | None = None, **options: Any
    ) -> Optimizer:
        """As `adam`."""
        return self._add_optimizer(RMSprop, parts, lr, max_grad_norm, options)

    def pretrained(self, kind: str, path: str | Path) -> Any:
        """A trained TDM or VAE. Our checkpoints describe it, so that they load without its file."""
        if kind not in self._pretrained:
            if kind in self.part_descriptions:
                self._pretrained[kind] = rebuild(self.part_descriptions[kind], Model)
            else:
                checkpoint = read_checkpoint(path)
                part = rebuild(checkpoint[SECTION], Model)
                if kind not in [parent.__name__ for parent in type(part).__mro__]:
                    raise InputError(f"{path} holds a {type(part).__name__}, not a {kind}.")
                part.load_state_dict(fitted_weights(part, checkpoint["state_dict"]))
                self._pretrained[kind], self.part_descriptions[kind] = part, part.describe()
        return self._pretrained[kind]

    def current(self, name: str) -> Tensor:
        """The present value of a setting that can follow a schedule."""
        return self.schedules[name]

    def part(self, kind: type[Kind]) -> Kind | None:
        """The part of this class, if it is on."""
        for part in self.active_parts:
            if isinstance(part, kind):
                return part
        return None

    def team(self, name: str | None) -> Self:
        """The agent that learns for this team, or for this agent's team. It has that team's networks and policy."""
        return self.team_agents[find_team(self.observations.space, name)]

    # How the backbone drives it.

    def through_parts(self, hook: str, step: Kind) -> Kind:
        """What the parts that are on make of `step`, each with its method `hook`."""
        for part in self.active_parts:
            step = getattr(part, hook)(step)
        return step

    def config_entry(self) -> dict[str, Any]:
        """With the settings that the run began with, since that is what repeats it."""
        return super().config_entry() | {"init_args": self.settings | self.setting_changes.originals}

    def stored(self, name: str) -> Any:
        return (
            plain(describe_choice(self.as_written(name))) if name in ("encoder", "extractor") else super().stored(name)
        )

    @classmethod
    def require_usable_spaces(cls, observations: Observations, actions: Actions) -> None:
        name, action_space = cls.__name__, actions.space
        if actions.kind not in cls.action_spaces:
            raise InputError(f"{name} cannot act in {action_space}: it needs {' or '.join(cls.action_spaces)} actions.")
        if cls.needs_action_bounds and not actions.bounded:
            raise InputError(
                f"{name} needs finite action bounds, but the space is {action_space}. "
                "Say how large an action may be, with action_limit (--data.action_limit)."
            )
        if observations.layout.mask and not cls.takes_masks:
            raise InputError(
                f"{name} cannot obey action masks. Let it act by observations.allowed, and set takes_masks = True. "
                f"{TURN_OFF}."
            )
        if observations.shown.images and not cls.takes_images:
            raise InputError(f"{name} cannot take images, because it reconstructs its inputs. Use vector observations.")

    @classmethod
    def warn_of_unused_overrides(cls) -> None:
        """An algorithm that inherits one of the usual methods, and never calls it, sets it to None."""
        ours = [parent for parent in cls.__mro__ if parent.__module__.startswith("lightning_rl.")]
        defined = {name for parent in cls.__mro__ if parent not in ours for name in vars(parent)}
        if defined & {"update", "learn"}:  # which may call anything
            return
        inherited = {name: value for parent in reversed(ours) for name, value in vars(parent).items()}
        called = {name for name, value in inherited.items() if callable(value)}
        offered = sorted(name for name in called if name.endswith(("_loss", "_target")))
        for name in sorted((USUAL_OVERRIDES & defined) - called):
            warnings.warn(
                f"{cls.__name__} defines {name}, which {ours[0].__name__} never calls. The manual's own-algorithm page "
                f"lists the methods to override{''.join(f', such as {each}' for each in offered[:1])}.",
                stacklevel=2,
            )

    def build_for(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        """Make new networks for these spaces. `fit` calls this."""
        with self.setting_changes.building(self):
            while self.team_agents:
                delattr(self, f"team:{self.team_agents.popitem()[0]}")
            keys = privileged_keys(observation_space, self.input_form.privileged)
            self.input_form = replace(self.input_form, privileged=keys)
            if isinstance(observation_space, Teams):
                build_teams(self, observation_space, action_space)
            else:
                self._build_for(observation_space, action_space, keys)

    def _build_for(self, observation_space: Space[Any], action_space: Space[Any], keys: list[str]) -> None:
        name = type(self).__name__
        observations, actions = observations_of(observation_space, keys), actions_of(action_space)
        self.require_usable_spaces(observations, actions)
        inputs = observations.vector_size + sum(map(len, observations.choices))
        for setting, widths in {"hidden": self.hidden, "critic_hidden": self.critic_hidden or ()}.items():
            weights = sum(before * after for before, after in pairwise([inputs, *widths]))
            require_memory(48 * weights, f"{name} with {setting}={list(widths)}", "Use narrower layers.")
        if self.warm_start_record and self.warm_start_record.action_range:
            actions.keep_range(rebuild_space(self.warm_start_record.action_range))
        self.input_form.apply_to(observations)
        self.observations, self.actions, self.env_choices = observations, actions, None
        self.colored_noise = noise_of(self)
        self.env_observations = observations  # of the env that it plays in, which may lack the privileged keys
        # A convolution needs the same scale in every cell.
        normalize = self.normalize_obs and name_of(self._encoder_choice()) != "grid"
        kind: Any = partial(SplitPreprocessor, keeps_span=self.takes_privileged) if keys else Preprocessor
        steady = self.steady_scaling
        self.preprocessor: Preprocessor = kind(
            observations,
            normalize=normalize,
            clip=self.obs_clip,
            steady=steady,
            spares_binary=self.extractor is not None,
        )
        if size := self.privileged_size():
            normalizer = RunningMoments(size, self.obs_clip, steady=steady) if self.normalize_obs else None
            self.preprocessor.add_privileged(size, normalizer)
        self.reward_scaler = self.make_reward_scaler() if self.normalize_reward else None
        self.optimizer_set = OptimizerSet(self)
        while self.active_parts:
            self.active_parts.pop().undo_build()
        self.active_parts = [kind(self) for kind in self.parts if kind.is_on(self)]
        with self.noting_reads() as read:
            self.build()
        for setting in (each for each in NETWORK_SETTINGS if each in self.setting_types and each not in read):
            if getattr(self, setting) not in (None, False, getattr(type(self), setting)):
                raise InputError(
                    f"{name} makes no network that follows the setting {setting}. Leave it out, or build with "
                    "make_network, make_mlp, make_q_networks and make_encoder, which read it."
                )
        self.optimizer_set.add_held()
        for part in self.active_parts:
            part.finish_build()
        self._pretrained.clear()
        self.prepare_optimizers()
        self.acting.forget()
        self.is_built = True

    def fit_to_spaces(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        """Get ready to play in an env with these spaces."""
        if not self.is_built:
            self.build_for(observation_space, action_space)
            return
        own = self.observations
        played = own.for_env(observation_space) if isinstance(own, SplitObservations) else own
        described = self.describe() | {"observation_space": describe_space(played.space)}
        require_matching_spaces(described, observation_space, action_space)
        self.env_observations = played

    def read_inputs_as(self, form: InputForm) -> None:
        self.input_form = form
        if hasattr(self, "observations"):
            form.apply_to(self.observations)
        for name in form.teams.keys() & self.team_agents.keys():
            self.team_agents[name].read_inputs_as(InputForm(**form.teams[name]))

    def centre_on(self, origin: np.ndarray) -> None:
        """At a run's start. Trained weights can take a new origin only if a normaliser's statistics move along."""
        normalizer, before = self.preprocessor.normalizer, self.observations.origin[: len(origin)]
        has_statistics = normalizer is not None and normalizer.moments.any()
        if self.input_form.origin is None or has_statistics:
            self.read_inputs_as(self.input_form.centred_on(origin, self.observations))
        shift = torch.tensor(self.observations.origin[: len(origin)] - before)
        if normalizer is None or not shift.any():
            return
        if has_statistics:
            normalizer.moments[1] -= shift.to(normalizer.moments)
            normalizer.center.copy_((normalizer.center.cpu() - shift).float())
        elif not normalizer.steady:  # its first guess comes from the bounds
            guess: Any = Preprocessor(self.observations, normalize=True).normalizer
            normalizer.load_state_dict(guess.state_dict())

    def act_on_host(self, wanted: bool) -> None:
        for each in [self, *self.team_agents.values()]:
            each.acting.on_host = wanted

    def describe(self) -> dict[str, Any]:
        """All that `rebuild` needs, as plain values."""
        teams = {name: member.input_form.describe() for name, member in self.team_agents.items()}
        return {
            "algorithm": class_path(type(self)),
            "settings": self.settings,
            "automatic": sorted(self.automatic_settings),
            "observation_space": describe_space(self.observations.space),
            "action_space": describe_space(self.actions.space),
            "parts": self.part_descriptions,
            "input_form": self.input_form.describe() | {"teams": teams},
            **({"inheritance": asdict(self.warm_start_record)} if self.warm_start_record else {}),
            **({"cost_limits": dict(self.cost_limits)} if self.cost_limits else {}),
        }

    @property
    def samples_moves(self) -> bool:
        """Where a game hides something, the mixture is the policy, and its likeliest move is easy to exploit."""
        return self.learns_to_mix and self.is_built and nature_in(self.observations.space).hides

    def policy(self, *, explore: bool = False, seed: int | None = None) -> Policy:
        """A policy that follows this agent's weights.

        Args:
            explore: Act as in training, with its noise. By default there is no noise on actions, except in a game
                with hidden information.
            seed: For that noise. Also for options, which end at random, and which DAC also chooses at random.
        """
        if not self.has_policy:
            raise InputError(f"A {type(self).__name__} is a model for an agent to use, and has no policy.")
        return self._policy(explore=explore or self.samples_moves, seed=seed)

    def playing_policy(self, *, explore: bool, seed: int | None = None) -> Policy:
        """`seed` is the env's. Exploring takes another, or its noise would be the env's own random numbers."""
        explore = explore or self.samples_moves
        policy = self.policy(explore=explore, seed=seed + 2**32 if explore and seed is not None else seed)
        return policy if self.env_choices is None else RenumberedPolicy(policy, *self.env_choices)

    def _policy(self, *, explore: bool, seed: int | None) -> Policy:
        if not self.is_built:
            raise InputError(
                f"This {type(self).__name__} has no networks yet, because they depend on the env's spaces. "
                "Fit it, or get a trained one from lightning_rl.load."
            )
        if self.team_agents:
            return TeamsPolicy(
                {name: each._policy(explore=explore, seed=seed) for name, each in self.team_agents.items()}
            )
        kind = SharedPolicy if has_slots(self.observations.space) else Policy
        return kind(self.acting, self.observations, self.actions, self.memory_size, explore=explore, seed=seed)

    def decide(
        self, vector: Tensor, pixels: Tensor, memory: Tensor, reward: Tensor, mode: Manner
    ) -> tuple[Tensor, ...]:
        """The whole acting step: from packed observations to the action, the env's action and the next memory."""
        obs = self.preprocessor.for_acting(vector, pixels)
        return self.through_parts("wrap_act", self._decide)(obs, memory, reward, mode)

    def _decide(self, obs: Tensor, memory: Tensor, reward: Tensor, mode: Manner) -> tuple[Tensor, ...]:
        if mode == "note":
            action, *notes = self.act_with_columns(obs)
            return action, self.actions(action), memory, *notes
        action, memory = self.act_with_memory(obs, memory, reward, mode)
        return action, self.actions(action), memory

    def appraise_packed(
        self, vector: Tensor, pixels: Tensor, memory: Tensor, whole: Tensor | None = None
    ) -> dict[str, Tensor]:
        """`whole` marks the rows that came with their privileged keys. What needs those is NaN in the others."""
        obs, layout = self.preprocessor(vector, pixels), self.preprocessor.layout
        appraise = self.through_parts("wrap_appraise", self._appraise)
        if whole is None or not layout.privileged:
            return appraise(obs, memory)
        found = appraise(layout.blanked(obs, ~whole | bool(self.privileged_size())), memory)
        return {name: values for name, values in found.items() if not values.isnan().all()}

    def _appraise(self, obs: Tensor, memory: Tensor) -> dict[str, Tensor]:
        return in_env_units(self.appraise(obs, memory), self.actions, self.reward_scaler)

    def with_history(self, batch: Any) -> Any:
        """A batch of plain tensors, as `update` is to get it."""
        return self.through_parts("prepare", batch)

    def transitions(self, rows: Rows) -> Transitions:
        """Raw rows on the agent's device, normalised by the present statistics."""
        return self.through_parts("wrap_transitions", self._transitions)(rows)

    def _transitions(self, rows: Rows) -> Transitions:
        device, preprocessor = self.device, self.preprocessor
        vector, pixels, action, reward, discount, *successor = (rows[name].to(device) for name in TRANSITION_COLUMNS)
        reward = reward if self.reward_scaler is None else self.reward_scaler(reward, discount)
        seen = [vector, pixels]
        if self.privileged_size():
            seen.append(rows["privileged"].to(device))
            successor.append(rows["next_privileged"].to(device))
        return Transitions(preprocessor(*seen), action, reward, discount, preprocessor(*successor))

    @property
    def row_bytes(self) -> int:
        """Of one transition's two observations, as `update` gets them."""
        numbers = self.preprocessor.width + self.preprocessor.layout.privileged
        return self.through_parts("row_bytes", 2 * (4 * numbers + self.observations.pixel_size))

    def require_batch_fits(self, rows: int, setting: str) -> None:
        if rows == 1 and needs_several_rows(self):
            raise InputError(f"BatchNorm cannot learn from batches of one row. Raise {setting}.")
        units = max(sum(self.hidden), sum(self.critic_hidden or ()))
        needed = rows * (4 * self.row_bytes + 32 * units)  # inputs as floats, and activations
        require_memory(needed, f"A batch of {rows:,} rows", f"Lower {setting}.")

    def prepare_optimizers(self) -> None:
        self.optimizer_set.prepare(self.schedules.values)

    def configure_optimizers(self) -> Sequence[torch.optim.Optimizer]:
        return self.optimizer_set.members

    def unoptimized_parameters(self) -> dict[str, Tensor]:
        return self.optimizer_set.left_out()

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        for each in [self, *self.team_agents.values()]:
            each.acting.forget()
        return super().load_state_dict(*args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.acting.forget()  # a move to another device replaces the tensors that acting reads
        return super()._apply(fn, recurse)

    def _add_optimizer(
        self,
        kind: type[Optimizer],
        parts: Sequence[Learned],
        lr: str | float,
        max_grad_norm: float | None,
        options: dict[str, Any],
    ) -> Optimizer:
        if isinstance(lr, str) and lr not in self.schedules.values:
            if lr not in self.setting_types:
                raise InputError(
                    f"lr={lr!r} names no setting of {type(self).__name__}.{suggest(lr, self.setting_types)}"
                )
            lr = "lr" if getattr(self, lr) is None else getattr(self, lr)
        setting, rate = (
            (lr, self.schedules.values[lr]) if isinstance(lr, str) else (None, checked("lr", lr, NonNegative))
        )
        optimizer = kind(as_groups(parts), setting, max_grad_norm, lr=rate, **options)
        optimizer.prepare(self.schedules.values)
        self.optimizer_set.add([optimizer])
        return optimizer
