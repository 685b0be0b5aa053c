"""Any env of rsl_rl's protocol, in its present form or the earlier two. It needs nothing of that package."""

from collections.abc import Mapping
from typing import Any

import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from lightning_rl.envs.simulators.base import Simulator, Stepped, copied, tensors_in, unbounded
from lightning_rl.envs.simulators.mjlab import describe_mjlab, is_from_mjlab
from lightning_rl.utils.errors import InputError

PROTOCOL = ("num_envs", "num_actions", "get_observations", "step")


class RslRlEnvs(Simulator):
    is_alone = True  # Isaac Lab or Genesis may be behind it

    def __init__(self, env: Any) -> None:
        self.native, self._is_new = env, True
        if hasattr(env, "reset"):  # Genesis's older examples have no observations until then
            env.reset()
        super().__init__(env, self._observe(), unbounded(env.num_actions))

    def begin(self, seed: int, options: dict[str, Any] | None) -> Any:
        if options:
            raise InputError("An env of rsl_rl's protocol cannot play eval_scenarios: it takes no options.")
        if hasattr(self.native, "reset"):
            self.native.reset()
        elif not self._is_new:
            self._time_out()
        self.terms.note(getattr(self.bare, "extras", {}))
        return self._observe()

    def advance(self, actions: Any) -> Stepped:
        self._is_new = False
        obs, *privileged, reward, done, extras = self.native.step(actions)
        done = done.reshape(-1).bool()
        self.terms.add_extras(extras, done)
        # Some write `time_outs` only when an env ends. Without it, every end is a true one.
        truncated = done & extras["time_outs"].reshape(-1).bool() if "time_outs" in extras else done & False
        final = None if extras.get("final_obs") is None else _groups(extras["final_obs"], {})
        return Stepped(_groups(obs, extras, *privileged), reward, done & ~truncated, truncated, extras, final)

    def shows(self, obs: Any) -> bool:
        self._obs = copied(self._observe())
        pairs = zip(tensors_in(self._obs), tensors_in(obs), strict=True)
        return all(torch.equal(now.cpu(), then.cpu()) for now, then in pairs)

    def robot(self) -> dict[str, Any]:
        return describe_mjlab(self.bare) if is_from_mjlab(self.bare) else super().robot()

    def _observe(self) -> Any:
        found = self.native.get_observations()
        obs, extras = found if isinstance(found, tuple) else (found, {})
        return _groups(obs, extras, getattr(self.native, "get_privileged_observations", lambda: None)())

    def _time_out(self) -> None:
        """The protocol has no reset, so each env is brought to its time limit."""
        self.set_clocks(torch.full((self.num_envs,), self.max_episode_steps))
        stepped = self.advance(torch.zeros(self.num_envs, self.native.num_actions, device=self.device))
        if not (stepped.terminated | stepped.truncated).all():
            raise InputError(
                "The env has no reset(), and does not end an episode when episode_length_buf reaches "
                "max_episode_length, so evaluation cannot start new ones. Give it a reset(), or set eval_episodes=0."
            )


def follows_protocol(env: Any) -> bool:
    return not isinstance(env, type | VectorEnv) and all(hasattr(env, name) for name in PROTOCOL)


def _groups(obs: Any, extras: Mapping[str, Any], privileged: Tensor | None = None) -> Any:
    """Before release 3 there was one tensor, and the critic's came beside it or among the extras."""
    if not isinstance(obs, Tensor):
        return obs
    groups = {"policy": obs, "critic": privileged, **extras.get("observations", {})}
    return {name: values for name, values in groups.items() if values is not None}
