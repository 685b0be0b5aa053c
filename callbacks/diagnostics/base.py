"""What the callbacks that draw an agent share: at the evaluations of a run, and at the end of a test."""

from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from lightning_rl.callbacks.diagnostics.scene import Scene
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.making import EnvRecipe
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log
from lightning_rl.utils.settings import Count, checked

Kind = TypeVar("Kind")


class Diagnostic(Callback):
    """Define `draw`, and `record` for numbers that every evaluation should leave."""

    _has_seen_fit = False
    _test: Scene | None = None

    def __init__(self, every: int = 1) -> None:
        self.every = checked("every", every, Count)
        self._written: list[Path] = []

    def check(self, data: RunData) -> None:
        """Refuse the wrong env."""

    def check_agent(self, agent: AgentView) -> None:
        """Refuse the wrong agent. Its networks exist by now."""

    def record(self, scene: Scene) -> None:
        pass

    def draw(self, scene: Scene) -> None:
        pass

    def draw_test(self, scene: Scene) -> None:
        """It must leave the callback as it was, since a run may go on after a test."""
        self.draw(scene)

    def on_fit_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self.check(pl_module.run.data)
        self.check_agent(pl_module)
        self._has_seen_fit = True
        self._written = []

    @torch.no_grad()
    def on_validation_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        if trainer.is_global_zero and trainer.state.fn == "fit" and not trainer.sanity_checking:
            scene = Scene.of_fit(trainer, pl_module, self._written)
            self.record(scene)
            if trainer.should_stop or (trainer.current_epoch + 1) % self.every == 0:
                self.draw(scene)

    def on_test_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        self._test = None
        try:
            self.check_agent(pl_module)
            self.check(trainer.datamodule)  # type: ignore[attr-defined]
        except InputError as error:
            if not self._has_seen_fit:
                raise
            log.warning(f"{error} So {type(self).__name__} draws nothing of this test.")  # it was given for training
        else:
            # Before any diagnostic has written, so that they all choose one folder.
            self._test = Scene.of_test(trainer, pl_module) if trainer.is_global_zero else None

    @torch.no_grad()
    def on_test_end(self, trainer: Trainer, pl_module: AgentView) -> None:
        scene, self._test = self._test, None
        if scene is not None:
            self.draw_test(scene)
            for path in scene.written:
                log.info(f"{type(self).__name__} wrote {path}")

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


def as_agent_sees(agent: Any, observations: Any) -> Tensor:
    """A batch of the env's observations, as the input of the agent's networks."""
    vector, pixels, _ = agent.observations.pack(observations)
    return agent.preprocessor(*(torch.tensor(part, device=agent.device) for part in (vector, pixels)))
