"""Self Generate Expert Experience (github.com/alhabk/SGEE--pytorch): TD3 with a filtered replay buffer."""

import math
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from lightning_rl.agent.off_policy import FEW_ENVS
from lightning_rl.agent.parts.priorities import Priorities
from lightning_rl.agent.parts.warm_start import WarmStart
from lightning_rl.algorithms.td3 import TD3
from lightning_rl.data.batches import Rows, Transitions
from lightning_rl.data.columns import ColumnSpec, Recorder
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.online import EpisodeReplayStream
from lightning_rl.functional.returns import bootstrapped_returns
from lightning_rl.networks.modes import evaluating
from lightning_rl.utils.devices import widest_float
from lightning_rl.utils.settings import Count, CountOrZero, Share, Widths, auto


class UnitWeights(Recorder):
    """The weight of each step in the critics' loss, until the filter has seen it."""

    def record(self, steps: Rows) -> dict[str, Tensor]:
        return {"filter_weight": torch.ones_like(steps.discount)}


class SGEE(TD3):
    """After an episode, often keeps only its better steps, then makes a fixed number of updates."""

    parts = (Priorities, WarmStart)
    runs_on_several_devices = False  # each device would update when its own episodes end
    dropped_settings = ("n_step",)  # the filter leaves gaps between steps
    former_defaults: ClassVar[dict[str, Any]] = {"filter_correction": False}

    hidden: Widths = (400, 300)
    batch_size: Count = auto(100)
    warmup_steps: CountOrZero = auto(10_000)
    """Steps of whole episodes that enter replay unfiltered, before the first update."""
    warmup_action: Literal["uniform", "zero", "policy"] = "policy"
    updates: Count = auto(200)
    """Updates after each episode, whatever its length. `auto`: 200, or fewer with more than 8 envs."""
    admission: Literal["advantage", "reference"] = "advantage"
    """Keep the steps that did as well as the critic expected, or those that the reference code keeps."""
    filter_prob: Share = 0.6
    """Chance that an episode is filtered; otherwise all of it is kept."""
    filter_correction: bool = True
    """A poor step that was kept also counts for those that were dropped. Otherwise the critics underrate risks."""

    def beats_critic(self, episode: Transitions) -> Tensor:
        """G_t ≥ Q₁(s_t, a_t). After a truncation, G bootstraps from the online networks."""
        last = episode.next_obs[-1:]
        final_value = self.critics.first(last, self.actor(last)).expand_as(episode.reward)
        no_end = torch.zeros_like(episode.reward, dtype=torch.bool)
        returns = bootstrapped_returns(episode.reward, episode.discount, no_end, final_value)
        return returns >= self.critics.first(episode.obs, episode.action)

    def beats_episode_mean(self, reward: Tensor) -> Tensor:
        """U_t ≥ mean U, for the undiscounted reward still to come. The reference code's rule reduces to this."""
        to_come = reward.to(widest_float(reward.device)).flip(0).cumsum(0).flip(0)
        return to_come >= to_come.mean() - 1e-12 * to_come.abs().max()

    @torch.no_grad()
    def admit(self, episode: Rows) -> Tensor:
        """A mask of the steps that enter replay, given an episode's raw rows."""
        if self.admission == "advantage":
            with evaluating(self):
                keep = self.beats_critic(self.transitions(episode))
        else:
            keep = self.beats_episode_mean(episode.reward)
        if torch.rand(()) >= self.filter_prob:
            if self.filter_correction:
                episode["filter_weight"] = torch.where(keep, 1, 1 / (1 - self.filter_prob)).to(episode.reward)
            keep = torch.ones_like(keep)
        self.track("sgee/admitted", keep.float().mean())
        return keep

    def follow_envs(self, envs: int) -> None:
        updates = math.ceil(self.updates * min(envs, FEW_ENVS) / envs)
        super().follow_envs(envs)
        self.choose_settings(updates=updates)

    def make_stream(self, data: EnvData) -> Stream:
        return self.replay_stream(data, EpisodeReplayStream, admit=self.admit)

    def make_columns(self, data: EnvData) -> list[ColumnSpec]:
        weight = ColumnSpec("filter_weight", UnitWeights(), fill=1.0)
        return super().make_columns(data) + [weight] * self.filter_correction

    def prioritized_mean(self, batch: Any, losses: Tensor, errors: Tensor) -> Tensor:
        return super().prioritized_mean(batch, losses * getattr(batch, "filter_weight", 1), errors)
