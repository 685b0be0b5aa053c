"""One Python env, which keeps a journal of its open episode so that a resumed run can play it again."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

from lightning_rl.envs.batched.info_totals import InfoTotals, stepwise_among, totals_among
from lightning_rl.envs.batched.requests import History, Request
from lightning_rl.envs.failures import first_observation, logged_number, one_flag, one_number, require_five_values
from lightning_rl.envs.layers import Hooks, time_limits
from lightning_rl.envs.making import Env
from lightning_rl.envs.masks import Forbidden
from lightning_rl.spaces.actions import NestedActions
from lightning_rl.utils.storable import revived, storable

NUMBERS = frozenset({float, int, np.float64, np.float32})
FLAGS = frozenset({bool, np.bool_, int})
Outcome = tuple[Any, float, bool, bool, dict[str, float] | None]


class Start(NamedTuple):
    """What decides how an episode begins."""

    seed: int | None  # given to `reset`; None goes on with the env's random state
    random_state: dict[str, Any] | None  # set before `reset`; None leaves it
    run_seed: int
    run_episodes: int
    hooks: list[Any] | None = None  # what the layers' `state_dict` held before `reset`
    options: dict[str, Any] | None = None


class Replayed(NamedTuple):
    obs: Any
    ended_after: int | None  # actions, if the episode ended
    restores_itself: bool  # the bare env has `state_dict`, which then decides, whatever the replay did


def _random_state(generator: Any) -> dict[str, Any] | None:
    if isinstance(generator, np.random.RandomState):  # as in dm_control
        return dict(generator.get_state(legacy=False))
    return dict(generator.bit_generator.state) if isinstance(generator, np.random.Generator) else None


def _set_random_state(generator: Any, state: dict[str, Any]) -> None:
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


class Journaled(gym.Wrapper[Any, Any, Any, Any]):
    """Envs cannot be pickled reliably, but the same start and the same actions lead to the same state."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.hooks = Hooks(env)
        self.run = (0, 0)  # the seed and the finished episodes that `reset` passes to `follow_run`
        self.actions: list[Any] = []
        self.history = History()
        is_nested = isinstance(getattr(env, "action_space", None), gym.spaces.Dict | gym.spaces.Tuple)
        self.nested = NestedActions(env.action_space) if is_nested else None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._reset(Start(seed, None, *self.run, options=dict(options) if options else None))

    def step(self, action: Any) -> Any:
        if self.nested is not None:
            self.actions.append(row := action if isinstance(action, np.ndarray) else self.nested.flat(action))
            result = self.env.step(self.nested.for_caller(row[None], batched=False))
        else:
            self.actions.append(action)
            # A copy, because some envs scale it in place.
            result = self.env.step(action.copy() if isinstance(action, np.ndarray) else action)
        if type(result) is not tuple or len(result) != 5:
            require_five_values(result)
        self.latest = result[0]
        return result

    def ask(self, request: Request) -> Any:
        answer = request.answer(self.env)
        if request.changes_env(answer):
            self.history.add(request, len(self.actions))
        return answer

    def journal(self, _: None = None) -> dict[str, Any]:
        start = self.start._replace(
            random_state=storable(self.start.random_state), options=storable(self.start.options)
        )
        actions, requests = torch.from_numpy(np.array(self.actions)), list(self.history.entries)
        return {"start": tuple(start), "actions": actions, "hooks": self.hooks.state(), "requests": requests}

    def replay(self, journal: dict[str, Any]) -> Replayed:
        """On an env that has been reset once, and so has a generator and whatever else state is loaded into."""
        start, recorded = Start(*journal["start"]), journal["actions"]
        actions = (
            recorded.tolist() if recorded.ndim == 1 and not recorded.is_floating_point() else list(recorded.numpy())
        )
        history = History(journal.get("requests"))
        requests, ended_after = history.by_steps(), None
        self._repeat(requests.pop(History.EARLIER, []))
        self._reset(start._replace(random_state=revived(start.random_state), options=revived(start.options)))
        for count, action in enumerate(actions, 1):
            self._repeat(requests.pop(count - 1, []))
            try:
                ended_after = count if any(self.step(action)[2:4]) else None
            except Forbidden:  # the episode went otherwise, and cannot go on
                ended_after = count - 1
            if ended_after is not None:
                break
        self._repeat([request for later in requests.values() for request in later])
        restores_itself = self.hooks.restores_bare_env(journal["hooks"])
        if restores_itself and ended_after not in (None, len(actions)):
            self.env.reset()
            for limit in time_limits(self.env):
                limit._elapsed_steps = len(actions)
        self.hooks.restore(journal["hooks"])
        self.actions, self.history = actions, history
        return Replayed(self.latest, ended_after, restores_itself)

    def _repeat(self, requests: list[Request]) -> None:
        for request in requests:
            request.answer(self.env)

    def _reset(self, start: Start) -> Any:
        hooks = self.hooks
        if start.hooks is not None:
            hooks.restore(start.hooks)
        elif hooks.stateful:
            start = start._replace(hooks=hooks.state(quietly=True))  # it may exist only after the first reset
        hooks.follow_run(start.run_seed, start.run_episodes)
        if start.random_state is not None:
            _set_random_state(self.env.np_random, start.random_state)
        elif start.seed is None:
            start = start._replace(random_state=_random_state(self.env.np_random))
        self.start, self.actions = start, []
        self.history.end_episode()
        result = self.env.reset(seed=start.seed, **({"options": start.options} if start.options else {}))
        self.latest = first_observation(result)
        return result


class JournaledEnv(Journaled):
    """The calls that a pool makes. Each takes one argument, so that it can be sent to a worker."""

    def __init__(self, make: Callable[[], Env], info_keys: tuple[str, ...]) -> None:
        totals = totals_among(info_keys)
        self.make, self.info_keys = (lambda: InfoTotals(make(), totals)) if totals else make, info_keys
        self.stepwise = stepwise_among(info_keys)
        super().__init__(self.make())
        self.infos: list[Any] | None = None

    def renew(self, _: None) -> None:
        """Replace the env, because some simulators keep traces of earlier episodes even when they are seeded."""
        self.env.close()
        self.env = self.make()
        self.hooks = Hooks(self.env)

    def begin(self, start: Start) -> Any:
        return self._reset(start)[0]

    def advance(self, action: Any) -> Outcome:
        return self.outcome_of(self.step(action))

    def outcome_of(self, result: tuple[Any, ...]) -> Outcome:
        """The last item holds the chosen numbers from `info`. Unless some are stepwise, it is None until the end."""
        obs, reward, terminated, truncated, info = result
        if self.infos is not None:
            self.infos.append(copy.deepcopy(info))  # some envs write each one over the last
        number = float(reward) if type(reward) in NUMBERS else one_number("reward", reward)
        if type(terminated) not in FLAGS or type(truncated) not in FLAGS:
            # None has always counted as false.
            terminated = terminated is not None and one_flag("terminated", terminated)
            truncated = truncated is not None and one_flag("truncated", truncated)
        facts = None
        if self.stepwise:
            facts = {key: logged_number(own, (info or {}).get(own, np.nan)) for key, own in self.stepwise.items()}
        if not (terminated or truncated):
            return obs, number, False, False, facts
        facts = (facts or {}) | {key: logged_number(key, info[key]) for key in self.info_keys if key in (info or ())}
        if isinstance(self.env, InfoTotals):
            facts |= self.env.totals()
        return obs, number, bool(terminated), bool(truncated), facts

    def journal(self, _: None = None) -> dict[str, Any]:
        return super().journal() | ({"totals": dict(self.env.sums)} if isinstance(self.env, InfoTotals) else {})

    def replay(self, journal: dict[str, Any]) -> Replayed:
        replayed = super().replay(journal)
        if isinstance(self.env, InfoTotals):  # an env that restores itself may have given other values in the replay
            self.env.sums |= {key: sums for key, sums in journal.get("totals", {}).items() if key in self.env.sums}
        return replayed

    def take_infos(self, _: None) -> list[Any]:
        taken, self.infos = self.infos or [], []
        return taken

    def frame(self, _: None) -> Any:
        return self.env.render()

    def has_time_limit(self, _: None) -> bool:
        return bool(time_limits(self.env))
