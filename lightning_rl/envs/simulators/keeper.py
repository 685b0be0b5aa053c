"""Keeping a simulator open between its uses. Making one is slow, and some allow only one in a process."""

from collections.abc import Callable
from typing import Any, ClassVar
from weakref import WeakSet, finalize

from gymnasium.vector import VectorEnv, VectorWrapper

from lightning_rl.envs.given import BorrowedBatch
from lightning_rl.envs.simulators.base import Simulator, as_guest, default_device
from lightning_rl.envs.simulators.curricula import CLOCK
from lightning_rl.envs.simulators.isaac_lab import IsaacLabEnvs, is_from_isaac_lab
from lightning_rl.envs.simulators.maniskill import ManiSkillEnvs, is_from_maniskill
from lightning_rl.envs.simulators.mjlab import MjlabEnvs, is_from_mjlab
from lightning_rl.envs.simulators.rsl_rl import RslRlEnvs, follows_protocol
from lightning_rl.utils.plain_values import plain
from lightning_rl.utils.storable import revived, storable

ADAPTERS: dict[Callable[[Any], bool], Callable[[Any], Simulator]] = {
    follows_protocol: RslRlEnvs,
    is_from_mjlab: MjlabEnvs,
    is_from_isaac_lab: IsaacLabEnvs,
    is_from_maniskill: ManiSkillEnvs,
}


def adapted(env: Any) -> Any:
    """A simulator's own env, behind its adapter. Anything else stays as it is."""
    for is_its_own, adapter in ADAPTERS.items():
        if is_its_own(env):
            with as_guest(default_device()):
                return adapter(env)
    return env


class Loan(VectorWrapper):
    """Closing it leaves the simulator open, and unless it was for training, with the curriculum that it had."""

    def __init__(self, env: Any, *, trains: bool, clock: int | None) -> None:
        super().__init__(env)
        self.simulator: Simulator = env.unwrapped
        self.trains, self.clock, self.is_open = trains, clock, True
        self._found: Any = None

    def reset(self, **arguments: Any) -> Any:
        if not self.trains and self._found is None:
            self._found = storable(self.simulator.state_dict()), self.simulator.is_disturbed
            if self.clock is not None:
                setattr(self.simulator.bare, CLOCK, self.clock)
        return self.env.reset(**arguments)

    def close(self, **_: Any) -> None:
        if self.is_open and self._found is not None:
            state, was_disturbed = self._found
            self.simulator.load_state_dict(revived(state))
            self.simulator.terms.clear()
            self.simulator.is_disturbed = was_disturbed or not self.simulator.kept_episodes
        self.is_open = False


class Keeper:
    """A DataModule's simulators. The first has training's size, and `apart` keeps those of another evaluation env."""

    everyone: ClassVar[WeakSet["Keeper"]] = WeakSet()

    def __init__(self, parent: "Keeper | None" = None) -> None:
        self.root: Keeper = parent or self
        self.apart: Keeper = self if parent else Keeper(self)
        self.reached: int | None = None  # the curriculum's clock, in a run that is not open
        self._robot: dict[str, Any] | None = None
        self._task: Any = None
        self._is_ordinary = False
        self._kept: dict[tuple[int, bool] | None, Any] = {}  # by size and whether it renders; the first under None
        self._loans: list[Loan] = []
        self._trained: Simulator | None = None
        self.everyone.add(self)
        finalize(self, _close_all, self._kept)

    def __reduce__(self) -> Any:
        return Keeper, ()  # a copy of the data makes its own

    def lend(
        self, task: Any, make: Callable[..., Any], size: int, count: int | None, *, trains: bool, render: bool
    ) -> Any:
        """`make(count, render)` makes the `task`. `count` is None where any size will do.

        Only what it returns shows whether it is a simulator, and a second call may fail, so the first is for `size`.
        """
        if task != self._task:
            self.close()
            self._task, self._is_ordinary = task, False
        if not self._is_ordinary and None not in self._kept:
            first = self._made(make, size, render=False)
            if self._is_ordinary:
                if count is None and not render:
                    return first
                if isinstance(first, VectorEnv):
                    first.close()
            else:
                self._kept[None], self._robot = first, plain(first.unwrapped.robot())
        if self._is_ordinary:
            return make(count or 1, render)
        env = self._kept[None]
        is_spare = self.root is not self and count == size
        if not self.is_shared and (render or not (trains or count is None or is_spare)):
            if (key := (1 if render else count or 1, render)) not in self._kept:  # simulators draw only one env
                self._kept[key] = self._made(make, key[0], render=render)
            env = self._kept[key]
        if trains:
            self._trained = env.unwrapped
        loan = Loan(env, trains=trains, clock=self.root.clock if hasattr(env.unwrapped.bare, CLOCK) else None)
        self._loans = [*(each for each in self._loans if each.is_open), loan]
        return loan

    @property
    def first(self) -> Simulator | None:
        return self._kept[None].unwrapped if None in self._kept else None

    @property
    def is_shared(self) -> bool:
        """Whether there can be no other than the first."""
        return self.first is not None and (self.first.is_alone or isinstance(self._kept[None], BorrowedBatch))

    @property
    def clock(self) -> int | None:
        """How far training's curriculum has come. Episodes are judged in that task."""
        found = self.reached if self._trained is None else getattr(self._trained.bare, CLOCK, None)
        return None if found is None else int(found)

    def describe(self) -> dict[str, Any]:
        """For a checkpoint."""
        return {} if self._robot is None else {"simulator": {"robot": self._robot, "clock": self.clock}}

    def close(self) -> None:
        """Those that are not on loan."""
        if self.apart is not self:
            self.apart.close()
        lent = [loan.env for loan in self._loans if loan.is_open]
        for key in [key for key, env in self._kept.items() if env not in lent]:
            if (env := self._kept.pop(key)).unwrapped is self._trained:
                self.reached, self._trained = self.clock, None
            env.close()

    def _made(self, make: Callable[..., Any], count: int, *, render: bool) -> Any:
        for other in [each for each in self.everyone if each.root is not self.root]:
            other.close()
        with as_guest(default_device()):
            env = adapted(make(count, render))
        self._is_ordinary = not isinstance(env.env if isinstance(env, BorrowedBatch) else env, Simulator)
        return env


def _close_all(kept: dict[Any, Any]) -> None:
    while kept:
        kept.popitem()[1].close()
