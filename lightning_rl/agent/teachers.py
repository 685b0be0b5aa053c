"""Whom a student asks at each step what it should have done: a trained agent, or a rule."""

import hashlib
import warnings
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.acting.policy import Policy
from lightning_rl.acting.rules import Rule, RulePolicy
from lightning_rl.agent.agent import Agent
from lightning_rl.agent.parts.memory import Memory
from lightning_rl.envs.failures import brief
from lightning_rl.envs.mask_reading import MaskReader
from lightning_rl.model.rebuilding import require_matching_spaces, without_targets
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.runs.opening import RANDOM, imported, is_saved, name_of, open_checkpoint
from lightning_rl.spaces.goals import span_of
from lightning_rl.spaces.kinds import Masked, has_slots
from lightning_rl.spaces.observations import Leaf, Observations
from lightning_rl.spaces.unpacking import unpacked
from lightning_rl.training.starting import obeying_masks
from lightning_rl.utils.arrays import Array, place_of, to_host, to_place
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.plain_values import holds_object, left_out


class Teacher:
    """It is given the student's packed observations, privileged keys included. Its memory is 0 as an episode starts."""

    memory_size = 0

    def advise(self, vector: Array, pixels: Array, memory: Tensor, reward: Array) -> tuple[Array, Tensor]:
        """A batch of actions in the env's units, and its next memory."""
        raise NotImplementedError

    def having_seen(self, memory: Tensor, action: Tensor) -> Tensor:
        """Its memory, once it knows the action that the envs were given."""
        return memory

    def state(self) -> Any:
        return None

    def restore(self, state: Any) -> None:
        pass


def find_teacher(choice: Any, student: Agent) -> Teacher:
    if choice is None:
        raise InputError("No teacher was given. Name a run or module:name with --model.teacher.")
    if has_slots(student.observations.space):
        raise InputError("A teacher cannot teach several agents. Give DAgger an EnvData.")
    if holds_object(choice):
        raise InputError(f"The teacher was {choice}. Give it again: load(path, teacher=...), or --model.teacher.")
    if isinstance(choice, Policy):
        choice = choice._acting.agent
    if isinstance(choice, Agent):
        choice.policy()  # refuses one that has none
        checkpoint = choice.provenance.snapshot()  # a copy, since the student may move it to a device
        objects = {name: getattr(choice, name) for name, value in choice.settings.items() if left_out(value)}
        return TrainedTeacher(checkpoint, student, objects)
    if choice == RANDOM:
        return RandomTeacher(student)
    if is_saved(choice):
        return TrainedTeacher(open_checkpoint(choice), student, {})
    return RuleTeacher(Rule(imported(choice) if isinstance(choice, str) else choice, name_of(choice)), student)


def with_action(agent: Agent, memory: Tensor, action: Tensor) -> Tensor:
    """A recurrent memory holds the last action, which has to be the one that was taken."""
    if (part := agent.part(Memory)) is None:
        return memory
    own, states, _, *rest = memory.split(part.widths, dim=-1)
    return torch.cat([own, states, part.action_features(action), *rest], dim=-1)


class RandomTeacher(Teacher):
    def __init__(self, student: Agent) -> None:
        self.student = student

    def advise(self, vector: Array, pixels: Array, memory: Tensor, reward: Array) -> tuple[Array, Tensor]:
        student = self.student
        allowed = student.observations.allowed(torch.as_tensor(vector, device=student.device))
        return student.actions(student.actions.uniform(len(vector), allowed)), memory


class TrainedTeacher(Teacher):
    """It acts greedily and with its own statistics, on the parts of the observation that it was trained on."""

    def __init__(self, checkpoint: dict[str, Any], student: Agent, objects: dict[str, Any]) -> None:
        self.observations, offered = student.observations, student.observations.space
        if checkpoint[SECTION]["untrained"]:
            warnings.warn("The teacher is untrained: its run had not updated it.", stacklevel=2)
        self.agent = agent = Agent.from_checkpoint(obeying_masks(checkpoint, offered), **objects)
        self.policy, self.memory_size, read = agent.policy(seed=0), agent.memory_size, agent.observations.shown
        if isinstance(read.space, Masked) and not isinstance(offered, Masked):
            raise InputError("The teacher was trained with action masks, but this run has none.")
        try:
            require_matching_spaces(agent.describe(), agent.observations.space, student.actions.space)
        except InputError as error:
            raise InputError(f"The teacher does not fit the env. {error}") from error
        sources = dict(zip((leaf.path for leaf in read.leaves), _sources(read, self.observations), strict=True))
        self.vector_columns, self.pixel_columns = (
            np.concatenate([np.arange(0), *(np.r_[span_of(self.observations, sources[leaf.path])] for leaf in leaves)])
            for leaves in (read.vector_leaves, [leaf for leaf in read.leaves if leaf.image_shape])
        )
        weights = (to_host(each).tobytes() for each in without_targets(agent).values() if isinstance(each, Tensor))
        self.fingerprint = hashlib.sha256(b"".join(weights)).hexdigest()

    def advise(self, vector: Array, pixels: Array, memory: Tensor, reward: Array) -> tuple[Array, Tensor]:
        policy, place = self.policy, place_of(vector)
        if self.agent.device != memory.device:
            self.agent.to(memory.device)
        vector, pixels = vector[:, self.vector_columns], pixels[:, self.pixel_columns]
        if (shift := self.observations.origin[self.vector_columns] - policy.observations.shown.origin).any():
            vector = vector + to_place(shift, place, "float32")
        policy.memory = to_place(memory, place)
        _, action = policy.step(vector, pixels, reward)
        return action, torch.as_tensor(policy.memory)

    def having_seen(self, memory: Tensor, action: Tensor) -> Tensor:
        return with_action(self.agent, memory, self.agent.actions.from_env(action)) if self.memory_size else memory

    def state(self) -> Any:
        return {"weights": self.fingerprint, "random": self.policy.random.bit_generator.state}

    def restore(self, state: Any) -> None:
        self.policy.random.bit_generator.state = state["random"]
        if state["weights"] != self.fingerprint:
            warnings.warn("The teacher has other weights than before, so old labels and new ones mix.", stacklevel=2)


def _sources(read: Observations, offered: Observations) -> list[Leaf]:
    """The env's leaf for each of the teacher's: that of the same name, or else the same within one key."""

    def by_path(observations: Observations) -> dict[tuple[Any, ...], Leaf]:
        own = observations.unmasked if observations.layout.mask else observations
        return dict(zip((leaf.path for leaf in own.leaves), observations.leaves, strict=False))

    def form(leaf: Leaf | None) -> object:
        return leaf and (leaf.shape, leaf.image_shape, leaf.choices)

    wanted, given = by_path(read), by_path(offered)
    keys = dict.fromkeys(path[:1] for path in given if path)
    for prefixes in ([()], [(key,) for key in offered.privileged], keys):
        fitting = [key for key in prefixes if all(form(given.get(key + at)) == form(wanted[at]) for at in wanted)]
        if len(fitting) > 1:
            raise InputError(
                f"The teacher's observation could be any of the keys {list(chain(*fitting))}. "
                "Make the right one the only one of them in privileged."
            )
        if fitting:
            return [given[fitting[0] + path] for path in wanted] + offered.leaves[-1:] * bool(read.layout.mask)
    raise InputError(
        f"The teacher reads {read.space}, but the env shows {offered.space}. To let the student see less, give the "
        "teacher's observation as the key `privileged` of a Dict, as HideEntries does with privileged: true."
    )


class RuleTeacher(Teacher):
    """Its memory only tells whether an episode has begun. A rule's own is restored by showing it that episode again."""

    memory_size = 1

    def __init__(self, rule: Rule, student: Agent) -> None:
        self.observations = observations = student.observations
        self.rule, self.policy = rule, RulePolicy(rule, observations, student.actions)
        self.masks = MaskReader(student.actions) if observations.layout.mask else None
        self.remembers = isinstance(rule.source, type) or hasattr(rule.source, "reset")
        self.episodes: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}  # the open ones, if it remembers

    def advise(self, vector: Array, pixels: Array, memory: Tensor, reward: Array) -> tuple[Array, Tensor]:
        vector, pixels = to_host(vector), to_host(pixels)
        observed = dict(enumerate(self._unpacked(vector, pixels)))
        for env in np.flatnonzero(to_host(memory)[:, 0] == 0).tolist():
            self.policy.forget(env)
            self.episodes.pop(env, None)
        for env in observed if self.remembers else ():
            self.episodes.setdefault(env, []).append((vector[env].copy(), pixels[env].copy()))
        actions = self.policy.for_batch(observed, vector)
        if self.masks is not None:
            allowed = vector[:, -self.masks.size :] > 0
            is_wrong = self.masks.forbids(allowed, self.policy.actions.nest(actions)) & ~self.masks.is_empty(allowed)
            for env in np.flatnonzero(is_wrong).tolist():
                raise InputError(
                    f"The teacher {self.rule.name} chose {brief(actions[env])}, which the mask forbids at "
                    f"{brief(observed[env])}. Give it an argument action_mask."
                )
        return actions, torch.ones_like(memory)

    def state(self) -> Any:
        return {
            env: [torch.from_numpy(np.stack(column)) for column in zip(*steps, strict=True)]
            for env, steps in self.episodes.items()
        }

    def restore(self, state: Any) -> None:
        self.episodes = {env: list(zip(*map(to_host, columns), strict=True)) for env, columns in state.items()}
        for env, columns in state.items():
            for obs in self._unpacked(*map(to_host, columns)):
                self.policy(obs, env=env)

    def _unpacked(self, vector: np.ndarray, pixels: np.ndarray) -> list[Any]:
        observations = self.observations
        parts = unpacked(observations, torch.as_tensor(vector), torch.as_tensor(pixels), None)
        return [observations.nest([part[row, ...] for part in parts]) for row in range(len(vector))]
