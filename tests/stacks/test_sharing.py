"""What the runs of one process must not share: logs, time, memory and fates."""

from lightning_rl import DQN
from tests.stacks.helpers import log_of, stacked
from tests.stacks.test_stacked_runs import run


def pole(kind, seed=0, *callbacks, **options):
    return run(kind, seed, env="CartPole-v1", options={"callbacks": list(callbacks), **options})


class Talks(DQN):
    def optimize(self, batch, **flags):
        super().optimize(batch, **flags)
        print(f"said by {self.progress.seed}")


def test_what_is_printed_between_updates_goes_to_the_run_s_own_log():
    stacked(first=pole(Talks, 1), second=pole(Talks, 2))
    assert [log_of(name).count("said by 1") for name in ("first", "second")] == [20, 0]
