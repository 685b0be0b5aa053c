"""The benchmark of defaults, without its training."""

import sys

import numpy as np
import pytest

from benchmarks import defaults


def test_a_rule_scores_one_and_runs_are_not_repeated(monkeypatch, capsys):
    calls = []

    def by_the_rule(algorithm, task, steps, seed, settings):
        calls.append((algorithm, seed, settings))
        return lambda batch: [task.rule(obs) for obs in batch]

    monkeypatch.setitem(defaults.LIBRARIES, "ours", by_the_rule)
    monkeypatch.setitem(defaults.LIBRARIES, "sb3", lambda *_: lambda batch: [2] * len(batch))
    monkeypatch.setattr(defaults.logging, "disable", lambda level: None)
    arguments = (
        "defaults --out a/b.csv --tasks irrigation --algorithms DQN --set lr=1e-3 --set activation=elu --seeds 0"
    )
    for more in ([], ["1"]):
        monkeypatch.setattr(sys, "argv", [*arguments.split(), *more])
        defaults.main()
    assert calls == [("DQN", seed, {"lr": 0.001, "activation": "elu"}) for seed in (0, 1)]
    *_, means, leads = ([cell.strip() for cell in line.split("|")] for line in capsys.readouterr().out.splitlines())
    assert means[2] == "1.00 (1.00 to 1.00)"
    assert float(leads[2].split()[0]) == pytest.approx(1 - float(means[3].split()[0]), abs=0.011)


def test_the_interval_is_of_seeds_within_tasks_and_holds_for_three_seeds():
    random = np.random.default_rng(0)
    assert defaults.estimate(np.arange(8.0)[:, None].repeat(3, axis=1)) == "3.50 (3.50 to 3.50)"
    spreads = [defaults.resampled_means(random.normal(size=(15, 3)), random).std() for _ in range(10)]
    true = defaults.stats.trim_mean(random.normal(size=(5000, 45)), 0.25, axis=1).std()
    assert np.mean(spreads) == pytest.approx(true, rel=0.2)
