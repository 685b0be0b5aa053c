"""What an agent values and where it goes on MultiNorm, as in the ALH paper's toy study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import Tensor

from lightning_rl.callbacks.diagnostics.base import Diagnostic, as_agent_sees, evaluation_steps
from lightning_rl.callbacks.diagnostics.multi_norm_pictures import PICTURES
from lightning_rl.callbacks.diagnostics.pictures import publish
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.bundled.multi_norm import MultiNorm
from lightning_rl.runs.steps import Step
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import replacing

EPISODES = 10
SWEEP_STATES = np.arange(-1, 602)
HISTOGRAM_EDGES, BUFFER_EDGES = np.linspace(-10, 610, 100), np.linspace(-10, 610, 500)


def value_sweep(agent: Any, env: MultiNorm, hypothesis: Tensor | None) -> np.ndarray:
    """The value of stepping onto each state, from the right and from the left, scaled to [0, 1]."""
    moves = np.repeat([-1.0, 1.0], len(SWEEP_STATES))
    obs = as_agent_sees(agent, env.to_observation(np.tile(SWEEP_STATES, 2) - moves))
    if hypothesis is not None:
        obs = torch.cat([obs, hypothesis.expand(len(obs), -1)], dim=-1)
    q = agent.critics(obs, agent.actions.from_env(torch.tensor(moves, dtype=torch.float32, device=obs.device)))
    lowest = q.amin(dim=0).cpu().numpy()
    return ((lowest - lowest.min()) / (np.ptp(lowest) + 0.003)).reshape(2, -1).mean(axis=0)


def hypothesis_after(agent: Any, step: Step) -> Tensor | None:
    """The h that ALH holds once it has seen this step's reward. Other agents have none."""
    if not hasattr(agent, "hypothesis"):
        return None
    memory, reward = (np.array([value], np.float32) for value in (step.memory, step.reward))
    return agent.hypothesis(torch.tensor(memory, device=agent.device), torch.tensor(reward, device=agent.device))


def density(states: Sequence[float] | np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.histogram(states, edges, density=True)[0] if len(states) else np.zeros(len(edges) - 1)


class MultiNormDiagnostics(Diagnostic):
    """Records the value sweep, the state histogram, the last states and the buffer's states at each evaluation.

    The numbers go to `multi_norm.npz` in the run folder, and a picture of each to `pictures/` and TensorBoard.

    Args:
        every: Evaluations between pictures. The run's last evaluation is always drawn.
    """

    def __init__(self, every: int = 1) -> None:
        super().__init__(every)
        self._history: dict[str, Tensor] = {}  # one row for each evaluation

    def state_dict(self) -> dict[str, Any]:
        return self._history

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._history = {name: rows.cpu() for name, rows in state_dict.items()}

    def check(self, data: RunData) -> None:
        self.require_env(data.recipe, MultiNorm)
        self._env = self.require_env(data.evaluation_recipe, MultiNorm)

    def check_agent(self, agent: Any) -> None:
        if not (hasattr(agent, "critics") and "buffer_size" in agent.setting_types):
            raise InputError(
                f"MultiNormDiagnostics needs an agent with critics Q(s, a) and a replay buffer, such as DDPG, TD3 or "
                f"ALH, not {type(agent).__name__}."
            )

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if not pl_module.progress.cycles:  # a new run, perhaps with a callback that saw another
            self._history = {}

    def record(self, agent: Any) -> None:
        steps, to_state = list(evaluation_steps(agent, EPISODES)), self._env.to_state
        new = {
            "steps": np.array(agent.progress.steps),
            "value_sweep": value_sweep(agent, self._env, hypothesis_after(agent, steps[-1])),
            "state_histogram": density(to_state([step.obs for step in steps]), HISTOGRAM_EDGES),
            "last_states": to_state([step.next_obs for step in steps if step.terminated or step.truncated]),
        }
        for name, values in new.items():
            row = torch.from_numpy(values)[None]
            self._history[name] = torch.cat([self._history.get(name, row[:0]), row])
        buffer = agent.run.stream.buffer
        self._numbers: dict[str, Any] = {name: rows.numpy() for name, rows in self._history.items()} | {
            "sweep_states": SWEEP_STATES,
            "histogram_edges": HISTOGRAM_EDGES,
            "buffer_density": density(to_state(buffer.columns["vector"][: len(buffer)].cpu().numpy()), BUFFER_EDGES),
            "buffer_edges": BUFFER_EDGES,
        }
        if agent.run.folder is not None:
            with replacing(agent.run.folder / "multi_norm.npz") as file:
                np.savez(file, **self._numbers)

    def draw(self, trainer: Trainer, agent: Any) -> None:
        for name, picture in PICTURES.items():
            publish(trainer, agent, name, picture(self._numbers))
