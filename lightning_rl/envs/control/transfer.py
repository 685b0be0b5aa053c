"""One task after another on the same body, as in the transfer experiment of DAC (Zhang and Whiteson, 2019)."""

from typing import Any

from gymnasium.utils import EzPickle

from lightning_rl.envs.control.suite import ControlSuite
from lightning_rl.utils.errors import InputError


class TaskPair(ControlSuite):
    """The agent is not told of the switch: the observation does not show which task pays the reward.

    Args:
        switch_after: Episodes of the first task. In a run, those of all its envs count together.
    """

    def __init__(self, domain_name: str, first: str, second: str, switch_after: int = 1000, **options: Any) -> None:
        if type(switch_after) is not int or switch_after < 0:
            raise InputError(f"switch_after must be a whole number of episodes, at least 0; got {switch_after!r}.")
        super().__init__(domain_name, first, **options)
        EzPickle.__init__(self, domain_name, first, second, switch_after, **options)
        self.first, self.second, self.switch_after = first, second, switch_after
        self._episodes = 0
        self._follows_run = self._has_stepped = False

    def follow_run(self, seed: int, episodes: int) -> None:
        """From the next reset on, choose the task by a run's episode count, so that all its envs agree."""
        self._episodes, self._follows_run = episodes, True

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._episodes += self._has_stepped and not self._follows_run
        self._has_stepped = False
        task_name = self.first if self._episodes < self.switch_after else self.second
        if task_name != self.task_name:
            generator = self.np_random
            self._env.physics.free()
            self._env = self._load(task_name)
            self.np_random = generator
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        self._has_stepped = True
        return super().step(action)
