"""Collecting beside a teacher, who labels every step and takes some of them."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rl.acting.policy import Policy
from lightning_rl.agent.teachers import Teacher, with_action
from lightning_rl.compiler.reachable import HiddenFromTracer
from lightning_rl.data.batches import Rows
from lightning_rl.data.columns import Recorder
from lightning_rl.utils.arrays import Array, place_of, to_place


class Labels(Recorder, HiddenFromTracer):
    """The column `taught`: the teacher's actions, in the student's units."""

    def __init__(self, teacher: Teacher) -> None:
        self.teacher, self.given = teacher, list[Tensor]()

    def record(self, steps: Rows) -> dict[str, Tensor]:
        taught, self.given = torch.stack(self.given), []
        return {"taught": taught}

    def state(self) -> Any:
        return self.teacher.state()

    def restore(self, state: Any) -> None:
        self.teacher.restore(state)


class TaughtPolicy(Policy):
    """The teacher's memory follows the student's in `memory`, and so is cleared and saved with it."""

    def __init__(self, policy: Policy, labels: Labels) -> None:
        vars(self).update(vars(policy))
        student: Any = policy._acting.agent
        self.student = student
        self.labels, self.actions = labels, copy.deepcopy(policy.actions)  # which goes where the envs are
        self.memory = np.zeros((1, student.memory_size + labels.teacher.memory_size), np.float32)

    def step(self, vector: Array, pixels: Array, reward: Array) -> tuple[Array, Array]:
        student, teacher, place = self.student, self.labels.teacher, place_of(vector)
        own, theirs = torch.as_tensor(self.memory).split([student.memory_size, teacher.memory_size], dim=-1)
        actions = self.actions if self.actions.center.device == own.device else self.actions.to(own.device)
        self.memory = to_place(own.contiguous(), place)
        action = torch.as_tensor(super().step(vector, pixels, reward)[0])
        advice, theirs = teacher.advise(vector, pixels, theirs.contiguous(), reward)
        # There and back once more, which clips a teacher that has wider bounds.
        taught = actions.from_env(actions(actions.from_env(torch.as_tensor(advice, device=own.device))))
        self.labels.given.append(taught)
        takes_over = self.random.random(len(taught)) < student.schedules.values["teacher_share"]
        action = torch.where(to_place(takes_over, own.device).view(-1, *[1] * len(actions.shape)), taught, action)
        mapped = actions(action)
        memories = with_action(student, torch.as_tensor(self.memory), action), teacher.having_seen(theirs, mapped)
        self.memory = to_place(torch.cat(memories, dim=-1), place)
        return (action, mapped) if place else (action.numpy(), actions.cast(mapped.numpy()))
