"""SGEE with updates earned by steps. By episodes, a walker that falls sooner would get more of them."""

from lightning_rl import SGEE, EnvData
from lightning_rl.data.batches import Rows
from lightning_rl.data.streams.base import Stream
from lightning_rl.data.streams.online import EpisodeReplayStream


class PacedStream(EpisodeReplayStream):
    def store(self, rows: Rows) -> int:
        super().store(rows)
        return self.updates


class PacedSGEE(SGEE):
    """Makes `updates` updates for every `update_every` steps, as TD3 does."""

    def make_stream(self, data: EnvData) -> Stream:
        return self.replay_stream(data, PacedStream, admit=self.admit)
