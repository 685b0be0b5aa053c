"""Fitted Q evaluation and its checks, on logs whose answers can be worked out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from benchmarks.assess import tasks
from benchmarks.assess.rows import simulated
from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.streams.dataset import LoggedRows
from lightning_rl.experiments.assess.assessment import Assessment
from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.experiments.assess.evidence import FittedQ, Study
from lightning_rl.experiments.assess.members import resample
from lightning_rl.experiments.assess.verdict import check_log, judge, notes
from lightning_rl.spaces.actions import Actions
from lightning_rl.spaces.observations import Observations


def log_of(lengths, states=0, actions=0, rewards=1, *, terminal=True, gamma=1.0):
    torch.manual_seed(0)
    ends = np.isin(np.arange(sum(lengths)), np.cumsum(lengths) - 1)
    states, actions, rewards = (np.broadcast_to(each, ends.shape).astype(float) for each in (states, actions, rewards))
    table = {"observations": states, "next_observations": np.roll(states, -1), "actions": actions, "rewards": rewards}
    dataset = read_dataset(table | {"terminals": ends & terminal, "timeouts": ends & (not terminal)})
    spaces = Observations(Box(-np.inf, np.inf, (1,))), Actions(Box(-1, 1, (1,)))
    return LoggedEpisodes(LoggedRows(dataset, np.arange(len(dataset)), *spaces, gamma))


def own_curve(log):
    curves, _ = FittedQ(log, resample(len(log.starts))).evaluate(log.actions, log.rewards[:, None])
    return curves[..., 0].mean(dim=0).numpy()


def judged(study, action):
    evidence = study.evidence(torch.full_like(study.log.actions, action))
    return judge(check_log(study.log.rows.dataset), evidence), evidence


def failed(judgement):
    return [check.name for check in judgement.checks if not check.passed]


def one_step(high=1, count=1000, noise=0):
    random = np.random.default_rng(0)
    actions = random.uniform(-1, high, count)
    return Study(log_of([1] * count, 0, actions, random.normal(-((actions - 0.5) ** 2), noise)))


def test_each_exact_fit_is_one_backup_and_timeouts_bootstrap():
    curve = own_curve(log_of([1200] * 3, terminal=False, gamma=0.99))
    assert curve == pytest.approx((1 - 0.99 ** np.arange(1, 1201)) / (1 - 0.99), rel=1e-5)
    assert curve[-1] == pytest.approx(100, abs=1e-3)


def test_a_chain_of_three_steps_ends_at_its_terminal():
    assert own_curve(log_of([3] * 30, np.tile([0, 1, 2], 30), gamma=0.99))[-1] == pytest.approx(2.9701, abs=1e-4)
    # Beside longer episodes, so that it is not the horizon that ends it.
    log = log_of([3, 6] * 30, np.tile([0, 1, 2, 9, 9, 9, 9, 9, 9], 30), gamma=0.99)
    _, totals = FittedQ(log, resample(60)).evaluate(log.actions, log.rewards[:, None])
    assert totals[:, 0, 0].numpy() == pytest.approx(2.9701, abs=0.02)


def test_a_time_limit_that_is_marked_terminal_keeps_the_return_and_cut_episodes_do_not_lower_it():
    assert own_curve(log_of([10] * 20))[-1] == pytest.approx(10)
    assert own_curve(log_of([10, 2] * 500, terminal=False))[-1] == pytest.approx(10, abs=0.25)
    log = log_of([10] * 20 + [2], terminal=False)
    [note] = notes(log)
    assert note.startswith("1 of the 21 episodes were cut off before step 10")
    assert Assessment(log, {}, {}, judge([], None), []).numbers()["logged_return"] == 10


def test_one_step_values_are_the_mean_rewards():
    study = one_step()
    judgement, evidence = judged(study, 0.5)
    assert evidence.policy_curves.mean() == pytest.approx(0, abs=0.01)
    assert evidence.refitted_curves.mean() == pytest.approx(-7 / 12, abs=0.04)
    assert judgement.difference.low < 7 / 12 < judgement.difference.high
    as_good = 0.5 - (7 / 12) ** 0.5
    assert [judged(study, each)[0].verdict for each in (0.5, as_good, -0.9)] == ["better", "cannot tell", "worse"]
    assert "too close" in judged(study, as_good)[0].reasons[0]


def test_an_action_that_was_never_tried_gets_no_estimate():
    judgement, evidence = judged(one_step(high=0), 0.5)
    assert (evidence.policy_support < 0).all()
    assert (judgement.verdict, judgement.difference, failed(judgement)) == ("cannot tell", None, ["support"])
    assert judgement.reasons[0].startswith("100% of the policy's actions")


def test_the_interval_holds_the_error_of_the_fit_and_not_only_of_the_starts():
    """Every start is the same here, so resampling them under one fit would give no width."""
    few, many = (judged(one_step(count=count, noise=1), 0.5)[1].policy_curves.std() for count in (100, 2500))
    assert few > 2 * many > 0.01


def test_a_policy_that_pays_at_once_but_costs_later_is_worse():
    torch.manual_seed(0)
    log, cases = simulated(tasks.investing(400), np.random.default_rng(0))
    study, cases = Study(log), list(cases)
    for (actions, gain, _), verdict in ((cases[0], "better"), (cases[3], "worse")):
        judgement = judge([], study.evidence(actions))
        assert (judgement.verdict, judgement.difference.value) == (verdict, pytest.approx(gain, rel=0.25))


def test_tried_actions_that_lead_out_of_the_log_are_noticed():
    torch.manual_seed(0)
    log, _ = simulated(tasks.cliff(100), np.random.default_rng(0))
    judgement, evidence = judged(Study(log), 0.6)
    assert (evidence.policy_support < 0).mean() < 0.1
    assert judgement.verdict == "cannot tell"
    assert {"drift", "horizon"} & set(failed(judgement))


def test_a_log_without_variety_says_nothing_even_of_its_own_action(monkeypatch):
    monkeypatch.setattr("lightning_rl.experiments.assess.support.UPDATES", 500)
    judgement, _ = judged(Study(log_of([1] * 100, rewards=np.random.default_rng(0).random(100))), 0)
    assert failed(judgement) == ["variety"]


def test_a_fit_that_misses_the_log_or_runs_away_gives_no_verdict():
    judgement, evidence = judged(one_step(), 0.5)
    assert failed(judgement) == []
    assert failed(judge([], replace(evidence, predicted=evidence.predicted + 0.3))) == ["calibration"]
    for runaway in (50, np.inf, np.nan):
        curves = evidence.policy_curves.copy()
        curves[3] = runaway
        judgement = judge([], replace(evidence, policy_curves=curves))
        assert (judgement.verdict, failed(judgement)) == ("cannot tell", ["horizon"])


@pytest.mark.parametrize(
    ("lengths", "reason"),
    [([50] * 19, "too few episodes: 19"), ([1] * 100, "stand alone"), ([2001, *[2] * 20], "cannot span")],
)
def test_some_logs_are_not_worth_a_fit(lengths, reason):
    judgement = judge(check_log(log_of(lengths, terminal=False).rows.dataset), None)
    assert judgement.verdict == "cannot tell"
    assert reason in judgement.reasons[0]
