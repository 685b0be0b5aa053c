"""What offline algorithms share: minibatches from a dataset, fixed statistics, and held-out losses."""

import warnings
from typing import Any, ClassVar

from lightning_rl.agent.agent import Agent
from lightning_rl.agent.off_policy import OffPolicyAgent
from lightning_rl.compiler.tracing import preserved
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.data.replay.pipeline import Pipeline
from lightning_rl.data.replay.return_weights import ReturnWeighted
from lightning_rl.data.run_data import RunData
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.dataset import DatasetStream, LoggedRows
from lightning_rl.networks.normalizers import RunningMoments, renew_features
from lightning_rl.runs.metrics import Metrics
from lightning_rl.runs.random_state import isolated
from lightning_rl.training.trainer_setup import data_of
from lightning_rl.utils.settings import Count, Positive, Schedule

COLLECTION_SETTINGS = OffPolicyAgent.setting_types.keys() - Agent.setting_types.keys() - {"batch_size"}
FEWEST_EFFECTIVE_ROWS = 100


class OfflineAgent(Agent):
    """Define `build`, `act` and `update`, which is given `Transitions` drawn at random from the dataset.

    As the first parent of an off-policy algorithm, it makes that algorithm learn offline.
    """

    data_kind = OfflineData
    former_defaults: ClassVar[dict[str, Any]] = {"normalize_reward": False}
    # For users' offline variants of an off-policy algorithm. Ours inherit only its losses.
    dropped_settings: ClassVar[tuple[str, ...]] = (
        *sorted(COLLECTION_SETTINGS),
        "exploration_noise",
        "noise_correlation",
        "critic_warmup",
        "widen_actions",
    )

    lr: Schedule = 3e-4
    normalize_obs: bool = True
    """Standardise continuous observations by the dataset's mean and deviation."""
    normalize_reward: bool = True
    """Divide rewards by their root mean square in the dataset."""
    batch_size: Count = 256
    """Transitions in each update, on each device."""
    return_temperature: Positive | None = None
    """Draw rows from episodes with high returns more often: the best e^(1 / this) times as often as the worst."""

    def setup(self, stage: str) -> None:
        self._tell_of_actions(data_of(self))
        super().setup(stage)

    def prepare(self, data: RunData) -> Stream:
        self._tell_of_actions(data)
        return super().prepare(data)

    def _tell_of_actions(self, data: RunData) -> None:
        if isinstance(data, OfflineData) and (not self.has_policy or (self.is_built and not self.actions.choices)):
            data.expect_amounts()

    def make_pipeline(self) -> Pipeline:
        return Pipeline(None if self.return_temperature is None else ReturnWeighted(self.return_temperature))

    def dataset_stream(self, rows: LoggedRows, held_out: LoggedRows) -> DatasetStream:
        return DatasetStream(rows, held_out, self.batch_size, self.make_pipeline())

    def rounds_per_cycle(self, stream: Stream) -> int:
        return 1  # also where an off-policy algorithm is the second parent

    def make_stream(self, data: RunData) -> Stream:
        assert isinstance(data, OfflineData)
        self.require_batch_fits(self.batch_size, "batch_size")
        rows, held_out = data.split(self.gamma, self.observations)
        for part in (rows, held_out):
            part.offer(self.extra_columns())
        if (normalizer := self.preprocessor.normalizer) is not None:
            self._standardize(normalizer, rows)
        if self.reward_scaler is not None:
            self.reward_scaler.scale.fill_((rows.mean_square_reward() or 1) ** -0.5)
        return self.dataset_stream(rows, held_out)

    def _standardize(self, normalizer: RunningMoments, rows: LoggedRows) -> None:
        is_trained, features = normalizer.moments.any(), self.preprocessor.continuous
        logged = RunningMoments(features) if is_trained else normalizer
        logged.fit_to(block.vector[:, :features] for block in rows.blocks())
        count, mean, squares = logged.moments
        if is_trained:
            renew_features(normalizer, mean, squares / count)
        normalizer.scale[normalizer.moments[2] == 0] = 0  # nothing can be learned about a feature that never varies

    def on_train_start(self) -> None:
        super().on_train_start()
        stream = self.run.stream
        if isinstance(stream, DatasetStream) and isinstance(stream.pipeline.chooser, ReturnWeighted):
            effective, rows = stream.pipeline.chooser.effective_rows(stream.rows), len(stream.rows)
            line = f"Weighted by return, the {rows:,} rows count as {effective:,.0f} effective rows."
            if effective < min(FEWEST_EFFECTIVE_ROWS, rows / 10):
                warnings.warn(f"{line} That is too few to learn from: raise return_temperature.", stacklevel=2)
            else:
                self.ranks.say(line)

    def held_out_losses(self) -> dict[str, float]:
        """The losses that `update` would minimise on the held-out rows."""
        stream, progress, metrics = self.run.stream, self.progress, Metrics()
        assert isinstance(stream, DatasetStream)
        rows = stream.held_out if progress.steps else stream.held_out.without_terminals()
        with (
            isolated(progress.seed_for("evaluation"), self.device),
            preserved(self.updater.learned_tensors(), self.device),
        ):
            for block in rows.blocks(self.batch_size):
                batch = self.with_extra_columns(self.transitions(block), block)
                metrics.add(*self.updater.measure(batch, self.held_out_flags(), learn=False))
        metrics.finish_cycle(progress.steps)
        return {
            tag.replace("loss/", "held_out/"): mean for tag, mean in metrics.take().items() if tag.startswith("loss/")
        }

    def held_out_flags(self) -> dict[str, bool]:
        """The flags of `update` that measure every loss."""
        return {}
