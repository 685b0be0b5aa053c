"""The algorithms of the comparisons that no setting gives."""

from torch import Tensor

from lightning_rl import SGEE, TSRL, EnvData
from lightning_rl.algorithms.tdm import DynamicsModel
from lightning_rl.data.batches import Rows, Transitions
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.online import EpisodeReplayStream


class PacedStream(EpisodeReplayStream):
    def store(self, rows: Rows) -> int:
        super().store(rows)
        return self.updates


class PacedSGEE(SGEE):
    """Makes `updates` updates for every `update_every` steps, or a walker that falls sooner would get more."""

    def make_stream(self, data: EnvData) -> Stream:
        return self.replay_stream(data, PacedStream, admit=self.admit)


class AsymmetricDynamics(DynamicsModel):
    """Nothing ties its reverse dynamics to the forward ones."""

    def terms(self, batch: Transitions) -> dict[str, Tensor]:
        return {name: term for name, term in super().terms(batch).items() if name not in ("cycle", "antisymmetry")}


class AsymmetricTSRL(TSRL):
    def make_dynamics(self) -> DynamicsModel:
        return AsymmetricDynamics(self.preprocessor.size, self.actions.size, self.tdm_hidden, self.tdm_dynamics_hidden)
