"""`assess --policy`: a run against a rule or another run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from lightning_rl import BC, DQN, OfflineData
from lightning_rl.experiments.assess.assessment import assess
from lightning_rl.experiments.assess.verdict import judge
from lightning_rl.experiments.policies import find_policy
from lightning_rl.spaces.kinds import Choices
from lightning_rl.utils.errors import InputError
from tests.algorithms.parts import fix_output
from tests.assess.test_command import arrays, assessed, built, run  # noqa: F401
from tests.assess.test_estimates import failed, judged, one_step
from tests.helpers import fit, run_cli, tiny

pytestmark = pytest.mark.filterwarnings("ignore:The dataset has no timeouts")


def idle(obs):
    return "idle"


class Alternating:
    def reset(self):
        self.sign = 1

    def __call__(self, obs):
        self.sign = -self.sign
        return 0.1 * self.sign


def table(**columns):
    return pd.DataFrame(columns | {"r": 1, "done": 1})


def baseline_in(agent, data, baseline):
    found = assess(agent, data, baseline=find_policy(baseline))
    return found.actions["baseline"], found.log.actions


def test_the_difference_is_paired_and_changes_its_sign_with_the_order():
    """The reward is -(a - 0.5)². Both beat the log, whose mean is -7/12."""
    study = one_step(noise=0.1)
    best, fair = (judged(study, action)[1] for action in (0.5, 0.0))
    forward, backward, level = judge([], best, fair), judge([], fair, best), judge([], best, best)
    assert (forward.verdict, backward.verdict, level.verdict) == ("better", "worse", "cannot tell")
    assert judge([], fair).verdict == "better"
    assert forward.difference.low < 0.25 < forward.difference.high
    assert (backward.difference.low, backward.difference.high) == (-forward.difference.high, -forward.difference.low)
    assert level.difference.value == 0

    doubted = judge([], best, replace(fair, policy_support=np.where(np.arange(1000) < 50, -1.0, 1.0))).difference
    assert doubted.low < forward.difference.low and doubted.high > forward.difference.high
    runaway = replace(fair, policy_curves=fair.policy_curves + 50)
    assert failed(judge([], best, runaway)) == ["baseline horizon"]


def test_both_need_the_logs_support():
    study = one_step(high=0)
    tried, untried = (judged(study, action)[1] for action in (-0.3, 0.5))
    for pair, check in (((tried, untried), "baseline support"), ((untried, tried), "support")):
        judgement = judge([], *pair)
        assert (judgement.verdict, judgement.difference, failed(judgement)) == ("cannot tell", None, [check])


def test_the_command_takes_a_rule_that_returns_labels_or_a_run(run):  # noqa: F811
    numbers, page, _ = assessed("--ckpt_path", run, "--policy", f"{__name__}:idle")
    assert (numbers["verdict"], numbers["baseline"]) == ("better", f"{__name__}:idle")
    returns = [numbers[key]["value"] for key in ("difference", "policy_return", "baseline_return")]
    assert returns == pytest.approx([1, 1, 0], abs=0.05)
    assert "The policy is better than the baseline" in page

    numbers, _, outcome = assessed("--ckpt_path", run, "--policy", run)
    assert (numbers["verdict"], numbers["difference"]["value"]) == ("cannot tell", 0)
    assert "same action in every situation" in outcome.out and "The baseline was trained on this log" in outcome.out
    outcome = run_cli("assess", "--ckpt_path", run, "--policy", "nowhere", "--out", "other")
    assert outcome.status == 2 and "There is no policy 'nowhere'" in outcome.err


def test_a_rule_reads_the_logs_own_labels_and_large_numbers_and_may_leave_its_range():
    log = table(clock=1.7e9 + np.arange(4), shift=["day", "night"] * 2, valve=[0, 1.5, 2, 4])
    roles = {"observations": ["clock", "shift"], "actions": "valve", "rewards": "r", "terminals": "done"}
    agent = fit(tiny(BC), OfflineData(log, 1, columns=roles))
    actions, _ = baseline_in(
        agent, OfflineData(log, columns=roles), lambda obs: obs["clock"] - 1.7e9 + 3 * (obs["shift"] == "night")
    )
    assert (2 + 2 * actions).flatten().tolist() == [0, 4, 2, 6]


def test_a_rule_with_memory_or_a_faulty_one_is_refused():
    agent = built(BC, Box(-1, 1, (1,)), Box(-1, 1, (1,)))
    log = arrays([0.1, 0.2] * 2) | {"terminals": np.array([0, 1] * 2)}
    for rule, message in ((Alternating, "Alternating cannot be assessed"), (idle, "not made of finite numbers")):
        with pytest.raises(InputError, match=message):
            baseline_in(agent, OfflineData(log), rule)
    with pytest.raises(InputError, match="not one of the labels"):
        baseline_in(built(BC, Box(-1, 1, (1,)), Choices([5, 7])), OfflineData(arrays([5, 7])), lambda obs: 0)


def test_another_run_may_count_its_choices_differently():
    agent, other = (
        built(BC, Box(-1, 1, (1,)), Discrete(2, start=1)),
        built(DQN, Box(-1, 1, (1,)), Discrete(3), duelling=False),
    )
    fix_output(other.q, 0, 1, 0)
    assert baseline_in(agent, OfflineData(arrays([1, 2])), other)[0].tolist() == [[0], [0]]
    fix_output(other.q, 1, 0, 0)
    with pytest.raises(InputError, match="takes choices that the run's"):
        baseline_in(agent, OfflineData(arrays([1, 2])), other)


def test_another_run_may_have_its_columns_in_another_order():
    log = table(x=[0.0, 1], y=[5.0, 3], a=[0.0, 2], b=[10.0, 30])

    def data(observations, actions):
        roles = {"observations": observations, "actions": actions, "rewards": "r", "terminals": "done"}
        return OfflineData(log, 1, columns=roles, action_choices=False)

    agent, other = (fit(tiny(BC), data(*names)) for names in ((["x", "y"], ["a", "b"]), (["y", "x"], ["b", "a"])))
    actions, _ = baseline_in(agent, data(["x", "y"], ["a", "b"]), other)
    b, a = other.policy()(log).T
    assert torch.allclose(actions, torch.tensor(np.c_[a - 1, b / 10 - 2]).float(), atol=1e-5)
