"""The one way to act: in collection, evaluation, `test`, `record` and the user's own loop."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike
from torch import Tensor

from lightning_rl.acting.colored_noise import ColoredNoise, Course
from lightning_rl.acting.step import Acting, Manner
from lightning_rl.envs.mask_reading import MaskedPacking
from lightning_rl.networks.reward_scalers import RewardScaler
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import Observations
from lightning_rl.spaces.privileged import SplitObservations
from lightning_rl.spaces.seen import Columns, Seen
from lightning_rl.utils.arrays import Array, place_of, to_place
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log


class Policy:
    """Raw observations in, actions in the env's own space out. Get one from `Agent.policy()`.

    Attributes:
        memory: What acting carries from step to step, such as the current option; [batch, size], all zero at an
            episode's start. Most algorithms need none, and its size is then 0.
    """

    witness: Callable[[Array], None] | None = None  # it is shown the vectors of each step

    def __init__(
        self,
        acting: Acting,
        observations: Observations,
        actions: Actions,
        memory_size: int,
        *,
        explore: bool,
        seed: int | None,
    ) -> None:
        self._acting, self.observations, self.actions = acting, observations, actions
        self.mode: Manner = "explore" if explore else "greedy"
        self._masking = MaskedPacking(observations.shown, actions) if observations.layout.mask else None
        self._split = observations if isinstance(observations, SplitObservations) else None
        self.warming_up = False
        self.notes: list[Array] = []
        self.random = np.random.default_rng(seed)
        self.memory = np.zeros((1, memory_size), np.float32)
        self._noise: ColoredNoise | None = vars(acting.agent).get("colored_noise")
        self.noise_course: Course | None = None
        self.noise_ahead: list[Array] = []  # what `next_noise` gave earlier, for the coming steps
        self.catch_up()

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Call at the start of each episode. With a batch, `mask` marks the rows whose episodes start."""
        if mask is None or not self.memory.any():
            self.memory = np.zeros_like(self.memory)
            return
        starts, rows = np.asarray(mask, bool), len(self.memory)
        if starts.shape not in ((), (rows,)):
            raise InputError(
                f"The mask of reset has the shape {starts.shape}, but needs one value for each of the latest batch's "
                f"{rows} rows. Without a mask, reset() starts them all."
            )
        self.memory[starts] = 0

    def __call__(self, obs: Any, reward: ArrayLike | None = None, *, action_mask: Any = None) -> Any:
        """The action for one observation, or an array of actions for a batch.

        `reward` is the previous step's. Only ALH and `recurrent_reward` use it, and take a missing one as 0.
        A policy that was trained with masks needs `action_mask`, unless the observation holds it. True means allowed.
        Privileged keys may be absent, and are never read.
        """
        vector, pixels, batched = self._packed(obs, action_mask)
        self.memory = self._memory_for(len(vector))
        self._acting.catch_up()
        rewards = np.full(len(vector), 0 if reward is None else reward, np.float32)
        if self.memory.size and not np.isfinite(rewards).all():  # it would spoil the memory
            raise InputError(f"A reward must be finite in float32, but the policy was given {reward!s}.")
        _, actions = self.step(vector, pixels, rewards)
        return self.actions.for_caller(actions, batched=batched)

    def inspect(self, obs: Any, *, action_mask: Any = None) -> dict[str, np.ndarray]:
        """What the agent thinks of one raw observation or a batch, as named arrays. It changes no state.

        Values are in the units of the env's rewards, and actions in those of its action space. The memory is read as
        it stands, so call this after `policy(obs)` to see the option or the hypothesis behind that action.
        A value that needs privileged keys is left out where `obs` lacks them, and is NaN in a row where they are.
        `unfamiliar` says whether the observation lies outside what training saw, and `unfamiliar_columns` says where.

        | Name | Meaning |
        |---|---|
        | `value` | The expected discounted return: V, or the lowest critic's Q of the greedy action or running option |
        | `q_values` | Q of each choice; −∞ for one that a mask forbids |
        | `action_probabilities` | The chance of each choice. The parts of an action follow one another. |
        | `action_mean`, `action_std` | A Box action without noise, and its Gaussian's deviation before any tanh |
        | `option` | The running option, counting from 0. Before an episode's first action, the preferred one |
        | `option_values`, `termination_probabilities`, `option_probabilities` | Q, β and DAC's μ of each option |
        | `hypothesis` | ALH's h |
        | `greedy_action` | The action without noise, for an algorithm that defines no `appraise` |

        Each algorithm gives those that it has. SAC's `value` includes its entropy bonuses.
        """
        shown, pixels, batched = self._packed(obs, action_mask)
        vector, pixels, whole = self._with_privileged(obs, shown, pixels)
        memory = self.memory.repeat(len(vector), axis=0) if len(self.memory) == 1 else self._memory_for(len(vector))
        agent: Any = self._acting.agent
        with self._acting.inference(seed=0) as device:
            inputs = (torch.tensor(array, device=device) for array in (vector, pixels, memory, whole))
            found = agent.appraise_packed(*inputs)
            arrays = {name: values.detach().cpu().numpy().copy() for name, values in found.items()}
        arrays |= self.familiarity(vector)
        return arrays if batched else {name: values[0, ...] for name, values in arrays.items()}

    @property
    def seen(self) -> Seen | None:
        """What training saw, if there is a record of it."""
        agent: Any = self._acting.agent
        seen: Seen | None = agent.input_form.seen
        return None if seen is None or seen.is_empty else seen

    def familiarity(self, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """For packed observations. Each row's list of names is filled up with empty ones, to the longest's length."""
        if (seen := self.seen) is None:
            return {}
        found = seen.unfamiliar(vectors, columns := Columns(self.observations))
        (rows, at), counts = np.nonzero(found), found.sum(axis=1)
        distinct, which = np.unique(at, return_inverse=True)
        known = np.array([columns.name(column) for column in distinct], str)
        names = np.zeros((len(found), counts.max(initial=0)), known.dtype)
        names[rows, np.arange(len(rows)) - (counts.cumsum() - counts)[rows]] = known[which]
        return {"unfamiliar": counts > 0, "unfamiliar_columns": names}

    def catch_up(self) -> None:
        """`step` must be told when other code may have changed the agent."""
        self._acting.catch_up(after_updates=True)

    def compute(self, function: Callable[..., torch.Tensor], steps: dict[str, torch.Tensor]) -> torch.Tensor:
        return self._acting.compute(function, steps)

    def step(self, vector: Array, pixels: Array, reward: Array) -> tuple[Array, Array]:
        """For packed observations: the actions as the algorithm sees them, and the envs' own.

        Given tensors, and a `memory` on their device, it returns tensors on that device. The observations may have
        been packed without their privileged keys.
        """
        if self._split is not None and not self._split.is_whole(vector, pixels):
            vector, pixels = self._split.merged((vector, pixels))
        if self.witness is not None:
            self.witness(vector)
        inputs = vector, pixels, self.memory, reward, *self.next_noise(vector)
        program = self._acting.program("warmup" if self.warming_up else self.mode, inputs)
        action, mapped, memory, *self.notes = program(*inputs, self.random)
        if not isinstance(mapped, np.ndarray):
            self.memory = memory
            return action, mapped
        if memory.size:
            self.memory = memory.copy()  # `reset` writes to it
        return action, self.actions.cast(mapped)

    def next_noise(self, vector: Array) -> tuple[Array, ...]:
        """One step's coloured noise for such a batch, if there is any."""
        if self._noise is None or self.mode == "greedy":
            return ()
        if self.noise_ahead:
            return (self.noise_ahead.pop(0),)
        noise, self.noise_course = self._noise.draw(self.noise_course, len(vector), self.random, place_of(vector))
        return (noise,)

    def _packed(self, obs: Any, action_mask: Any) -> tuple[np.ndarray, np.ndarray, bool]:
        """Without the privileged keys."""
        obs, observations = obs if self._split is None else self._split.for_policy(obs), self.observations.shown
        if self._masking is not None:
            vector, pixels, batched = self._masking.pack(obs, action_mask)
        elif action_mask is not None:
            raise InputError("This policy was trained without action_masks, so it cannot obey an action_mask.")
        else:
            vector, pixels, batched = observations.pack(obs)
        is_sound = np.isfinite(vector)
        if observations.choices:
            chosen, (start, stop) = vector[:, observations.choice_columns], observations.choice_bounds
            is_sound[:, observations.choice_columns] = np.rint(chosen).clip(start, stop - 1) == chosen
        if not is_sound.all():
            row, column = np.argwhere(~is_sound)[0]
            leaf, place = observations.describe_column(column)
            place += f" in row {row} of the batch" if batched else ""
            demand = f"lie in {leaf.space}" if leaf.choices else "be finite in float32"
            raise InputError(f"An observation must {demand}, but {place} is {vector[row, column]}.")
        return vector, pixels, batched

    def _with_privileged(self, obs: Any, *shown: np.ndarray) -> tuple[np.ndarray, ...]:
        """The whole vector and pixels, and the mask of the rows in which all privileged keys hold numbers."""
        split, none = self._split, np.zeros(len(shown[0]), bool)
        if split is None:
            return *shown, none
        if not isinstance(obs, Mapping) or any(obs.get(key) is None for key in split.privileged):
            return *split.merged(shown), none
        vector, pixels, _ = split.hidden.pack(obs)
        if len(vector) != len(none):
            raise InputError(f"The privileged keys have {len(vector)} rows, but the others have {len(none)}.")
        return *split.merged(shown, (vector, pixels)), np.isfinite(vector).all(axis=1)

    def _memory_for(self, rows: int) -> np.ndarray:
        if len(self.memory) == rows:
            return self.memory
        if self.memory.any():
            raise InputError(f"The batch size changed from {len(self.memory)} to {rows}. Call reset() first.")
        return np.zeros((rows, self.memory.shape[1]), np.float32)


def in_env_units(found: dict[str, Tensor], actions: Actions, scaler: RewardScaler | None) -> dict[str, Tensor]:
    """A name says what kind of quantity it holds. Other names pass as they are."""

    def converted(name: str, values: Tensor) -> Tensor:
        if name in ("value", "q_values", "option_values") and scaler is not None:
            return scaler.in_env_units(values)
        if name == "greedy_action":
            return actions(values)
        if name == "action_mean":
            return actions.continuous_in_env_units(values)
        if name == "action_std":
            return actions.spread(values)
        return values

    return {name: converted(name, values) for name, values in found.items()}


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
    if policy.observations.layout.mask and numbers != actions:
        raise InputError(f"The policy reads masks in the order {list(labels)}, but the env's are in the order {order}.")
    log.info(f"In the env, {', '.join(map('{!r} is {}'.format, labels, numbers))}.")
    return numbers
