"""Pictures of the arrays in a `multi_norm.npz`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lightning_rl.callbacks.diagnostics.pictures import new_figure
from lightning_rl.envs.multi_norm import HARD_STARTS, HIGH, LOW, reward

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Numbers = Mapping[str, np.ndarray]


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
