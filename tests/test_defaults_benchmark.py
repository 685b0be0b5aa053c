"""The benchmark of defaults, without its training."""

from argparse import Namespace

import numpy as np
import pytest

from benchmarks.defaults import rows, tuning


def test_a_rule_scores_one_and_runs_are_not_repeated(monkeypatch, tmp_path):
    calls = []

    def by_the_rule(algorithm, task, steps, seed, settings):
        calls.append((algorithm, seed, settings))
        return lambda batch: [task.rule(obs) for obs in batch]

    monkeypatch.setitem(rows.LIBRARIES, "ours", by_the_rule)
    for seeds in ([0], [0, 1]):
        options = Namespace(seeds=seeds, fit=["--lr=1e-3", "--activation=elu"])
        found = rows.measure("ours", {"irrigation": tuning.TASKS["irrigation"]}, tmp_path, options)
    assert calls == [(name, seed, {"lr": 0.001, "activation": "elu"}) for seed in (0, 1) for name in ("PPO", "DQN")]
    assert found["means"] == {"PPO": [1], "DQN": [1], "All": [1, 1, 1]}


def test_the_interval_is_of_seeds_within_tasks_and_holds_for_three_seeds():
    random = np.random.default_rng(0)
    assert rows.estimate(np.arange(8.0)[:, None].repeat(3, axis=1)) == [3.5] * 3
    spreads = [rows.resampled_means(random.normal(size=(15, 3)), random).std() for _ in range(10)]
    true = rows.stats.trim_mean(random.normal(size=(5000, 45)), 0.25, axis=1).std()
    assert np.mean(spreads) == pytest.approx(true, rel=0.2)
