"""Pictures of how an agent uses its options, in any env."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lightning_rl.callbacks.diagnostics.base import Diagnostic
from lightning_rl.callbacks.diagnostics.option_usage import OptionUsage, require_options
from lightning_rl.callbacks.diagnostics.pictures import new_figure, option_colours
from lightning_rl.callbacks.diagnostics.scene import Scene
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.utils.messages import log

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class OptionPictures(Diagnostic):
    """Draws the options' shares and durations so far, and the active option along the first evaluation episode.

    Args:
        every: Evaluations between pictures. The run's last evaluation is always drawn.
    """

    def check_agent(self, agent: AgentView) -> None:
        require_options(self, agent)

    def draw(self, scene: Scene) -> None:
        options = scene.agent.options
        if history := _training_history(scene):
            scene.publish("option_usage", usage_picture(history, options))
        option, terminated = np.array([step.memory for step in scene.steps(1)], int).T
        scene.publish("option_episode", episode_picture(option - 1, terminated.astype(bool), options, scene.step))

    def draw_test(self, scene: Scene) -> None:
        if not _training_history(scene):
            log.warning("OptionPictures cannot draw option_usage, which needs the run's last.ckpt.")
        self.draw(scene)


def _training_history(scene: Scene) -> list[dict[str, float]]:
    callbacks = scene.trainer.callbacks  # type: ignore[attr-defined]
    histories = [callback.history for callback in callbacks if isinstance(callback, OptionUsage)]
    return scene.saved_state(OptionUsage).get("history") or next(filter(None, histories), [])


def usage_picture(history: Sequence[dict[str, float]], options: int) -> "Figure":
    def column(name: str) -> np.ndarray:
        return np.array([point.get(name, math.nan) for point in history])  # no stretch may have ended

    figure, steps = new_figure(7, 5.5), column("step")
    shares, durations = figure.subplots(2, sharex=True)
    edges, below = np.append(0, steps), np.zeros(len(steps))
    for option, colour in enumerate(option_colours(options)):
        above = below + column(f"share_{option}")
        shares.stairs(above, edges, baseline=below, fill=True, color=colour, label=f"option {option}")
        below = above
    shares.set(ylim=(0, 1), xlim=(0, steps[-1]), ylabel="share of steps", title="Options in training")
    if options <= 10:
        shares.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, reverse=True)
    for name, label, colour in (("switch", "switches", "black"), ("termination", "terminations", "grey")):
        durations.plot(steps, column(f"steps_per_{name}"), ".-", color=colour, label=label, clip_on=False)
    durations.set(xlabel="step", ylabel="mean steps between", ylim=(0, None))
    durations.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def episode_picture(option: np.ndarray, terminated: np.ndarray, options: int, step: int) -> "Figure":
    figure, time = new_figure(7, 1.8 + 0.3 * min(options, 16)), np.arange(len(option))
    axes = figure.subplots()
    begins = np.flatnonzero(np.diff(option, prepend=-1))
    lengths, colours = np.diff(begins, append=len(option)), option_colours(options)[option[begins]]
    axes.barh(option[begins], lengths, left=begins, height=0.7, color=colours)
    axes.scatter(time[terminated], np.full(terminated.sum(), -0.75), marker="|", color="black", linewidths=0.7)
    ticks = range(0, options, math.ceil(options / 16))
    axes.set_yticks([-0.75, *ticks], ["terminations", *(f"option {each}" for each in ticks)])
    axes.set(xlim=(0, len(option)), ylim=(-1.2, options - 0.4), xlabel="step of the episode")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set_title(f"An evaluation episode at step {step:,}")
    return figure
