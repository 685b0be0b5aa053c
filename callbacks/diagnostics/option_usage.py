"""How an agent uses its options, in curves and in pictures, and warnings when they collapse."""

import json
import math
from collections.abc import Sequence
from itertools import permutations
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from lightning.pytorch import Trainer

from lightning_rl.callbacks.diagnostics.base import Diagnostic
from lightning_rl.callbacks.diagnostics.scene import Scene, new_figure, option_colours
from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.data.batches import Cycle, Rows
from lightning_rl.networks.modes import evaluating
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DOMINANT_SHARE, SHORTEST_DURATION, SMALLEST_DIVERGENCE = 0.95, 1.1, 1e-3
EPISODES = 10  # in a test that goes by steps


def close_stretches(begins: np.ndarray, carried: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The lengths of the stretches that ended, and of those still open.

    `begins`, [time, env], marks each stretch's first step; `carried` holds the lengths that were open before.
    """
    marks = np.concatenate([np.ones_like(begins[:1]), begins]).T  # each column's open stretch comes first
    env, place = np.nonzero(marks)
    starts = np.where(place == 0, -carried[env], place - 1)
    is_last = np.append(env[1:] != env[:-1], True)
    lengths = np.diff(starts)[~is_last[:-1]]
    return lengths[lengths > 0].tolist(), len(begins) - starts[is_last]


class OptionDiagnostic(Diagnostic):
    def check_agent(self, agent: AgentView) -> None:
        if not hasattr(agent, "option_preferences"):
            raise InputError(
                f"{type(self).__name__} needs an agent with options (OptionCritic or DAC), not {type(agent).__name__}."
            )


class OptionUsage(OptionDiagnostic):
    """Logs each option's share of steps, how often options end and switch, and how much their policies differ.

    Given to a test, it measures the test's episodes instead, and writes `option_usage.json`.

    Args:
        every: Steps to gather for each point; at least one rollout.

    Attributes:
        history: Each point's `step`, and its values by name.
    """

    def __init__(self, every: int = 2000) -> None:
        super().__init__(every)
        self.history: list[dict[str, float]] = []
        self._open: dict[str, list[int]] = {}
        self._memories: list[torch.Tensor] = []
        self._warned: set[str] = set()

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "open": self._open, "memories": self._memories, "warned": sorted(self._warned)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._open, self._memories = state_dict["open"], state_dict["memories"]
        self.history, self._warned = state_dict.get("history", []), set(state_dict.get("warned", ()))

    def on_test_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        if not self._has_seen_fit:  # else the agent may have added it unasked
            super().on_test_start(trainer, pl_module)

    def draw_test(self, scene: Scene) -> None:
        steps = [(step.episode, *step.memory) for step in scene.steps(scene.plan.episodes or EPISODES)]
        # One more first step closes the last episode's stretches.
        episode, option, terminated = np.array([*steps, (-1, 1, 0)], int).T[..., None]
        previous = np.where(np.diff(episode, axis=0, prepend=-1), 0, np.roll(option, 1))
        values = _shares(option[:-1], scene.agent.options) | _durations(previous, option, terminated.astype(bool), {})
        scene.write("option_usage.json", f"{json.dumps(values, indent=2)}\n".encode())

    def on_train_start(self, trainer: Trainer, pl_module: AgentView) -> None:
        if not pl_module.progress.cycles:  # a new run, perhaps with a callback that saw another
            self.history, self._open, self._memories, self._warned = [], {}, [], set()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Cycle, batch_idx: int) -> None:
        if pl_module.team_agents:  # each has options of its own, and the batch is only the first's
            return
        [rollout] = batch.first.blocks
        self._memories.append(torch.cat([rollout.memory[..., :1], rollout.next_memory], dim=-1).cpu())
        if not (pl_module.run.multiples_passed(self.every) or pl_module.progress.steps >= pl_module.progress.budget):
            return
        previous, option, terminated = np.moveaxis(torch.cat(self._memories).long().numpy(), -1, 0)
        self._memories = []
        values = _shares(option, pl_module.options) | _durations(previous, option, terminated.astype(bool), self._open)
        if pl_module.options > 1:
            with evaluating(pl_module):
                values["divergence"] = _divergence(pl_module, rollout)
            # Options start out alike, so only what lasts is worth a warning.
            if trainer.is_global_zero and 2 * pl_module.progress.steps >= pl_module.progress.budget:
                self._warn_of_collapse(values, pl_module.progress.steps)
        self.history.append({"step": pl_module.progress.steps, **values})
        for name, value in values.items():
            pl_module.track(f"options/{name}", value)

    def _warn_of_collapse(self, values: dict[str, float], step: int) -> None:
        largest = max(value for name, value in values.items() if name.removeprefix("share_").isdigit())
        signs = {
            "one option takes nearly every step": largest > DOMINANT_SHARE,
            "options end after about one step": values.get("steps_per_termination", math.inf) < SHORTEST_DURATION,
            "the options' policies are nearly the same": values["divergence"] < SMALLEST_DIVERGENCE,
        }
        for sign, shown in signs.items():
            if shown and sign not in self._warned:
                self._warned.add(sign)
                log.warning(f"Options have collapsed at step {step:,}: {sign}.")


def _shares(option: np.ndarray, options: int) -> dict[str, float]:
    shares = (np.bincount(option.ravel() - 1, minlength=options) / option.size).tolist()
    entropy = -sum(share * math.log(share) for share in shares if share)
    return {f"share_{index}": share for index, share in enumerate(shares)} | {"share_entropy": entropy}


def _durations(
    previous: np.ndarray, option: np.ndarray, terminated: np.ndarray, carried: dict[str, list[int]]
) -> dict[str, float]:
    """The arrays are [time, env]. `carried` holds the lengths of the open stretches, and is brought up to date."""
    first, values = previous == 0, {}
    for name, events in {"termination": terminated, "switch": (option != previous) & ~first}.items():
        values[f"{name}_rate"] = float(events.sum() / max(1, (~first).sum()))
        lengths, still_open = close_stretches(events | first, np.array(carried.get(name, [0] * option.shape[1])))
        carried[name] = still_open.tolist()
        if lengths:
            values[f"steps_per_{name}"] = sum(lengths) / len(lengths)
    return values


@torch.no_grad()
def _divergence(agent: Any, rows: Rows) -> float:
    """The mean KL between pairs of the options' policies, on up to 256 recent states."""
    recent = rows.map(lambda column: column.flatten(0, 1)[-256:])
    features = agent.heads.encoder(agent.transitions(recent).obs)
    policies = [
        agent.policies(features, torch.full((len(features),), option, device=features.device))
        for option in range(agent.options)
    ]
    return float(torch.stack([ours.kl(theirs).mean() for ours, theirs in permutations(policies, 2)]).mean())


class OptionPictures(OptionDiagnostic):
    """Draws the options' shares and durations so far, and the active option along the first evaluation episode.

    Args:
        every: Evaluations between pictures. The run's last evaluation is always drawn.
    """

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
