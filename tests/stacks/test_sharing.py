"""What the runs of one process must not share: logs, time, memory and fates."""

import signal
import time
import weakref
from pathlib import Path

from lightning import Callback

from lightning_rl import DQN, SAC
from tests.experiments.helpers import summary
from tests.helpers import AtStep, assert_same_run
from tests.stacks.helpers import log_of, stacked, together
from tests.stacks.test_stacked_runs import ReadsValues, run


def pole(kind, seed=0, *callbacks, **options):
    return run(kind, seed, env="CartPole-v1", options={"callbacks": list(callbacks), **options})


class Talks(DQN):
    def optimize(self, batch, **flags):
        super().optimize(batch, **flags)
        print(f"said by {self.progress.seed}")


def test_what_is_printed_between_updates_goes_to_the_run_s_own_log():
    stacked(first=pole(Talks, 1), second=pole(Talks, 2))
    assert [log_of(name).count("said by 1") for name in ("first", "second")] == [20, 0]


def test_a_run_that_never_gives_up_its_turn_is_charged_its_time():
    def work(_):
        until = time.process_time() + 0.2
        while time.process_time() < until:
            pass

    together(ours=pole(ReadsValues, 0, AtStep(40, work)))
    assert summary("ours")["cpu_seconds"] >= 0.2


def test_a_signal_ends_waiting_trials_unstarted_and_spares_later_ones():
    workers, begun = [], []

    def interrupt(folder):
        signal.raise_signal(signal.SIGTERM)
        workers[0].start(Path("later"), ["later"])  # which has its place in the queue

    statuses = together(on_start=workers.append, first=interrupt, waiting=begun.append, later=begun.append)
    assert statuses == {"first": 0, "waiting": 143, "later": 0} and begun == [Path("later")]


class Restless(Callback):
    """It changes a setting that the update reads, until that is given up as a graph. Then it may stop the run."""

    def __init__(self, workers=()):
        self.workers = workers

    def on_train_batch_end(self, trainer, agent, *_):
        if agent.progress.steps <= 50:
            agent.tau += 0.01
        for worker in self.workers if agent.progress.steps == 60 else ():
            worker.stop(Path("ours"))


def test_a_run_that_has_left_its_stack_resumes_outside_it():
    def own(*workers, **options):
        options["callbacks"] = [Restless(*workers)]
        return run(SAC, steps=90, warmup_steps=0, updates=2, options=options)

    together(on_start=(workers := []).append, ours=own(workers), whole=own())
    assert "keeps changing" in log_of("ours") and summary("ours")["steps"] == 60
    together(ours=own(ckpt_path="ours/checkpoints/last.ckpt"))
    assert_same_run("ours", "whole")
    assert log_of("ours").count("keeps changing") == 2


def test_an_ended_trial_s_replay_is_freed_before_the_next_starts():
    buffers, left = [], []

    def first(folder):  # without an update it never waits, so it ends before the second begins
        buffers.append(weakref.ref(run(DQN, env="CartPole-v1", warmup_steps=99)(folder).run.stream.buffer))

    together(first=first, second=lambda _: left.append(buffers[0]()))
    assert left == [None]
