"""ManiSkill's tasks."""

from importlib import import_module
from typing import Any

import gymnasium as gym

from lightning_rl.envs.simulators.base import Simulator, Stepped, import_simulator
from lightning_rl.utils.errors import InputError, suggest

INSTALLING = "Install it with: pip install mani_skill. It needs a Vulkan driver, and CUDA for more than one env."


class ManiSkillEnvs(Simulator):
    def __init__(self, env: Any) -> None:
        env.auto_reset = True  # it declares that mode in any case
        super().__init__(env, env.reset()[0], env.single_action_space)
        self.render_mode = getattr(self.bare, "render_mode", None)
        self.max_episode_steps = getattr(getattr(env, "spec", None), "max_episode_steps", None) or 0

    def begin(self, seed: int, options: dict[str, Any] | None) -> Any:
        return self.native.reset(seed=seed, **({"options": options} if options else {}))[0]

    def advance(self, actions: Any) -> Stepped:
        obs, reward, terminated, truncated, info = self.native.step(actions)
        facts = dict(info.get("final_info", info))  # the rest of `info` then tells of the reset
        if "final_info" in info:
            ended = terminated | truncated
            self.terms.add({name: values[ended] for name, values in facts.get("episode", {}).items()})
        if "success" in facts:
            facts["is_success"] = facts["success"]
        return Stepped(obs, reward, terminated, truncated, facts, info.get("final_observation"))

    def render(self) -> Any:
        return self.native.render()


def is_from_maniskill(env: Any) -> bool:
    return any(kind.__name__ == "ManiSkillVectorEnv" for kind in type(env).__mro__)


def make_maniskill(task: str, num_envs: int, *, wrapped: bool = False, **options: Any) -> ManiSkillEnvs:
    import_simulator("mani_skill.envs", "ManiSkill", INSTALLING)
    if "auto_reset" in options:
        raise InputError("env_kwargs cannot set auto_reset: the run needs ended episodes to start again.")
    make = import_module("mani_skill.vector.wrappers.gymnasium").ManiSkillVectorEnv
    try:
        return ManiSkillEnvs(make(task, num_envs=num_envs, **{"obs_mode": "state"} | options))
    except gym.error.UnregisteredEnv as error:
        raise InputError(f"ManiSkill has no task {task!r}.{suggest(task, gym.registry)}") from error
