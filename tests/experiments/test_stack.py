"""`--stack` on the command line. tests/stacks has what holds within a stack."""

from pathlib import Path

import torch

from lightning_rl.experiments.runners.stacks import why_alone
from lightning_rl.experiments.trials.trial import MethodConfig
from tests.experiments.helpers import summary, write_config
from tests.helpers import assert_same_run, run_cli
from tests.stacks.helpers import log_of, weights


def trials(out, *seeds):
    return run_cli("trials", "--config", write_config(), "--seeds", *seeds, "--stack=3", "--jobs=1", f"--out={out}")


def test_a_trial_outlives_the_death_of_its_stack_s_process(alone):
    Path("die_0").touch()
    outcome = trials("broken", 0, 1)
    assert outcome.status == 1 and "1 of 2 trials failed" in outcome.err
    assert trials("whole", 2, 1, 3, 4).status == 0
    assert_same_run("broken/seed_1", "whole/seed_1")
    torch.testing.assert_close(weights("whole/seed_1"), weights(alone))
    assert "seed_1" in log_of("whole/seed_1") and "seed_2" not in log_of("whole/seed_1")
    assert [summary(f"whole/seed_{seed}")["status"] for seed in (1, 2, 3, 4)] == ["finished"] * 4


def test_a_simulator_keeps_a_process_to_itself():
    def reason(env, **trainer):
        return why_alone(MethodConfig([], {"data": {"init_args": {"env": env}}, "trainer": trainer}, {}))

    assert "Isaac Lab" in reason("isaaclab:Task")
    assert "W&B" in reason("CartPole-v1", logger={"class_path": "lightning.pytorch.loggers.WandbLogger"})
    assert reason("envpool:Pong-v5") is reason("CartPole-v1") is None
