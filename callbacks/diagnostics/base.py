"""What the callbacks that draw an agent at its evaluations share."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any, TypeVar

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.data.run_data import PlayPlan, RunData
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.runs.steps import Step
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.settings import Count, checked

Kind = TypeVar("Kind")


class Diagnostic(Callback):
    """Define `draw`, and `record` for numbers that every evaluation should leave."""

    def __init__(self, every: int = 1) -> None:
        self.every = checked("every", every, Count)

    def check(self, data: RunData) -> None:
        """Refuse the wrong env."""

    def check_agent(self, agent: AgentView) -> None:
        """Refuse the wrong agent. Its networks exist by now."""

    def record(self, agent: AgentView) -> None:
        pass

    def draw(self, trainer: Trainer, agent: AgentView) -> None:
        raise NotImplementedError

    def on_fit_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self.check(pl_module.run.data)
        self.check_agent(pl_module)

    @torch.no_grad()
    def on_validation_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        if trainer.is_global_zero and trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.record(pl_module)
            if trainer.should_stop or (trainer.current_epoch + 1) % self.every == 0:
                self.draw(trainer, pl_module)

    def require_env(self, recipe: EnvRecipe, kind: type[Kind]) -> Kind:
        """The bare env of a recipe, if it is of this kind and the agent sees its own spaces."""
        with closing(recipe.make()) as env:
            bare = env.unwrapped
            unchanged = (env.observation_space, env.action_space) == (bare.observation_space, bare.action_space)
        if not isinstance(bare, kind):
            raise InputError(f"{type(self).__name__} needs a {kind.__name__} env, not {recipe.name}.")
        if not unchanged:
            raise InputError(f"{type(self).__name__} needs the spaces of {recipe.name}, but a wrapper changes them.")
        return bare


def evaluation_steps(agent: AgentView, episodes: int) -> Iterator[Step]:
    """The first episodes of the evaluation that just ended, played again one after the other."""
    yield from agent.play(agent.run.data.evaluation_envs(episodes), PlayPlan(episodes, wants_observations=True))


def as_agent_sees(agent: Any, observations: Any) -> Tensor:
    """A batch of the env's observations, as the input of the agent's networks."""
    vector, pixels, _ = agent.observations.pack(observations)
    return agent.preprocessor(*(torch.tensor(part, device=agent.device) for part in (vector, pixels)))
