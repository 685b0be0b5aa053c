"""What an agent values and where it goes on MultiNorm, as in the ALH paper's toy study."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import Tensor

from lightning_rl.callbacks.diagnostics.base import Diagnostic, as_agent_sees
from lightning_rl.callbacks.diagnostics.scene import Scene, new_figure
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.multi_norm import HARD_STARTS, HIGH, LOW, MultiNorm, reward
from lightning_rl.runs.checkpoint import SECTION
from lightning_rl.runs.steps import Step
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EPISODES = 10
SWEEP_STATES = np.arange(-1, 602)
HISTOGRAM_EDGES, BUFFER_EDGES = np.linspace(-10, 610, 100), np.linspace(-10, 610, 500)
Numbers = Mapping[str, np.ndarray]


class Stored(NamedTuple):
    """What the replay buffer held at a step."""

    observations: Tensor
    step: int


def swept_values(agent: Any, env: MultiNorm, hypothesis: Tensor | None) -> np.ndarray:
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
    States are positions on the env's line. The first four arrays have a row for each evaluation.

    | Array | Meaning |
    |---|---|
    | `steps` | The evaluation's step |
    | `value_sweep` | For each of `sweep_states`, the lowest critic's mean value of stepping onto it, scaled to [0, 1] |
    | `state_histogram` | The density of the states of 10 episodes, between `histogram_edges` |
    | `last_states` | Where those episodes ended. NaN fills the row if there are fewer scenarios. |
    | `buffer_density` | The density of the states in replay at `buffer_step`, between `buffer_edges` |

    ALH's critics get the hypothesis that ended the last episode. The sweep's dashed line is one step's reward,
    which a correct value does not equal.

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

    def record(self, scene: Scene) -> None:
        self._history = self._extended(self._history, scene)
        self._numbers = self._save_numbers(scene, self._history, _live_buffer(scene.agent))

    def draw(self, scene: Scene) -> None:
        _draw_numbers(scene, self._numbers)

    def draw_test(self, scene: Scene) -> None:
        """The run's own records lead up to the tested weights, where it has any."""
        history = scene.saved_state(type(self)) or self._history
        earlier = {name: rows[history["steps"] < scene.step] for name, rows in history.items()}
        buffer = _live_buffer(scene.agent) if scene.agent.run and not scene.saved else _saved_buffer(scene.saved)
        if buffer is None:
            log.warning("MultiNormDiagnostics cannot draw buffer_states, which needs a last.ckpt with the buffer.")
        _draw_numbers(scene, self._save_numbers(scene, self._extended(earlier, scene), buffer))

    def _extended(self, history: dict[str, Tensor], scene: Scene) -> dict[str, Tensor]:
        steps, to_state = list(scene.steps(EPISODES)), self._env.to_state
        new = {
            "steps": np.array(scene.step),
            "value_sweep": swept_values(scene.agent, self._env, hypothesis_after(scene.agent, steps[-1])),
            "state_histogram": density(to_state([step.obs for step in steps]), HISTOGRAM_EDGES),
            "last_states": to_state([step.next_obs for step in steps if step.terminated or step.truncated]),
        }
        # There may be fewer scenarios than episodes, and their number may change.
        missing = EPISODES - len(new["last_states"])
        new["last_states"] = np.pad(new["last_states"], (0, missing), constant_values=np.nan)
        rows = {name: torch.from_numpy(values)[None] for name, values in new.items()}
        return {name: torch.cat([history.get(name, row[:0]), row]) for name, row in rows.items()}

    def _save_numbers(self, scene: Scene, history: dict[str, Tensor], buffer: Stored | None) -> dict[str, Any]:
        numbers: dict[str, Any] = {name: rows.numpy() for name, rows in history.items()}
        numbers |= {"sweep_states": SWEEP_STATES, "histogram_edges": HISTOGRAM_EDGES}
        if buffer is not None:
            states = self._env.to_state(buffer.observations.cpu().numpy())
            numbers |= {"buffer_density": density(states, BUFFER_EDGES), "buffer_edges": BUFFER_EDGES}
            numbers["buffer_step"] = np.array(buffer.step)
        np.savez(content := io.BytesIO(), **numbers)
        scene.write("multi_norm.npz", content.getvalue())
        return numbers


def _live_buffer(agent: Any) -> Stored:
    buffer = agent.run.stream.buffer
    return Stored(buffer.columns["vector"][: len(buffer)], agent.progress.steps)


def _saved_buffer(checkpoint: dict[str, Any]) -> Stored | None:
    section = checkpoint.get(SECTION, {})
    buffer = section["run"]["ranks"][0]["stream"].get("buffer") if "run" in section else None
    return Stored(buffer["columns"]["vector"], section["progress"]["steps"]) if buffer else None


def _draw_numbers(scene: Scene, numbers: dict[str, Any]) -> None:
    for name, picture in PICTURES.items():
        if name != "buffer_states" or "buffer_density" in numbers:
            scene.publish(name, picture(numbers))


def value_sweep(numbers: Numbers) -> "Figure":
    figure, states, steps = new_figure(7, 6), numbers["sweep_states"], numbers["steps"]
    latest, history = figure.subplots(2, sharex=True)
    rewards = reward(states)
    latest.plot(states, numbers["value_sweep"][-1], label="learned value")
    latest.plot(states, (rewards - rewards.min()) / np.ptp(rewards), "--", color="grey", label="one-step reward")
    latest.set(ylabel="scaled to [0, 1]", title=f"Value of arriving in each state, at step {steps[-1]:,}")
    latest.legend()
    edges = np.append(states - 0.5, states[-1] + 0.5)
    mesh = history.pcolormesh(edges, _step_edges(steps), numbers["value_sweep"], vmin=0, vmax=1)
    history.set(xlabel="state", ylabel="step")
    figure.colorbar(mesh, ax=history, label="scaled value")
    return figure


def state_histogram(numbers: Numbers) -> "Figure":
    from matplotlib.colors import PowerNorm

    figure, axes = _beside_reward("States visited in evaluation")
    # Brightness follows the square root, or one resting place would hide every path.
    mesh = axes.pcolormesh(
        _step_edges(numbers["steps"]), numbers["histogram_edges"], numbers["state_histogram"].T, norm=PowerNorm(0.5)
    )
    figure.colorbar(mesh, ax=axes, label="density")
    return figure


def last_states(numbers: Numbers) -> "Figure":
    figure, axes = _beside_reward("Where each evaluation episode ended")
    states = numbers["last_states"]
    steps = np.broadcast_to(numbers["steps"][:, None], states.shape)
    left, right = states < LOW, states > HIGH
    groups = (
        ("stayed", (states >= LOW) & (states <= HIGH), "o", "tab:blue"),
        (f"exit below {LOW:g}", left, "v", "tab:red"),
        (f"exit above {HIGH:g}", right, "^", "tab:orange"),
    )
    for name, chosen, marker, colour in groups:
        label = f"{name}: {chosen[-1].sum()}"
        axes.scatter(steps[chosen], states[chosen], s=18, marker=marker, color=colour, alpha=0.6, label=label)
    axes.set_xlim(left=0)
    figure.legend(loc="outside lower center", ncols=3, title=f"Episodes at step {steps[-1, 0]:,}", frameon=False)
    return figure


def buffer_states(numbers: Numbers) -> "Figure":
    figure = new_figure(7, 3.5)
    axes = figure.subplots()
    axes.axvspan(*HARD_STARTS, color="0.88", label="hard starts")
    axes.stairs(numbers["buffer_density"], numbers["buffer_edges"], fill=True, label="stored states")
    step = numbers.get("buffer_step", numbers["steps"][-1])
    axes.set(xlabel="state", ylabel="density", title=f"The replay buffer at step {step:,}")
    axes.legend()
    return figure


PICTURES = {picture.__name__: picture for picture in (value_sweep, state_histogram, last_states, buffer_states)}


def _step_edges(steps: np.ndarray) -> np.ndarray:
    """Each evaluation fills the steps that led up to it."""
    return np.append(0, steps)


def _beside_reward(title: str) -> tuple["Figure", "Axes"]:
    """Axes of state against step, with the reward as a strip of colour on their left."""
    from matplotlib.colors import CenteredNorm

    figure, edges = new_figure(7, 4.5), np.arange(LOW - 15, HIGH + 16)
    strip, axes = figure.subplots(1, 2, sharey=True, width_ratios=(1, 16))
    strip.pcolormesh([0, 1], edges, reward(edges[:-1, None] + 0.5), cmap="RdYlGn", norm=CenteredNorm(halfrange=0.55))
    strip.set(xticks=[], ylabel="state", ylim=(edges[0], edges[-1]))
    strip.set_title("reward", fontsize="small")
    axes.set(xlabel="step", title=title)
    return figure, axes
