from pathlib import Path

import pytest

from lightning_rl.experiments.tuning import tune as tuning
from lightning_rl.experiments.tuning.tune import EpisodeSplit
from lightning_rl.utils.config_files import read_yaml
from tests.experiments.helpers import summary
from tests.experiments.rules import DAILY
from tests.experiments.test_tune import RATES, rows, tune

FIXED_RULE = ["--model", "tests.experiments.rules.Middle", "--data.env", DAILY, "--data.steps", 100]


def test_the_trials_of_a_fixed_rule_tie_and_the_winner_meets_other_episodes():
    outcome = tune(RATES, *FIXED_RULE, "--trials", 2, "--data.eval_seed", 7)
    assert outcome.status == 0, outcome.err
    result = summary("out")
    assert {(row["status"], row["score"]) for row in rows()} == {("complete", rows()[0]["score"])}
    assert "All 2 complete trials tie" in outcome.out
    assert "Best settings" not in outcome.out
    assert result["tied_trials"] == ["trial_1"]
    assert result["mean"] != result["search_score"]
    assert summary("out/final/trial_0/seed_5")["evaluation_seed"] == 7


def test_scenarios_are_shared_out_between_ranking_and_scoring():
    scenarios = [{"bonus": bonus} for bonus in (100, -100, 100)]
    outcome = tune(RATES, *FIXED_RULE, "--trials", 1, "--data.eval_scenarios", scenarios)
    assert outcome.status == 0, outcome.err
    assert (summary("out")["search_score"], summary("out")["mean"]) == pytest.approx((500, -500), abs=3)
    assert read_yaml(Path("out/best.yaml"))["data"]["init_args"]["eval_scenarios"] == scenarios


def test_a_study_whose_trials_had_their_own_episodes_goes_on_so(monkeypatch):
    with monkeypatch.context() as as_released:
        as_released.setattr(tuning, "choose_episodes", lambda search: EpisodeSplit({}, {}))
        assert tune(RATES, *FIXED_RULE, "--trials", 1).status == 0
    outcome = tune(RATES, *FIXED_RULE, "--trials", 2)
    assert outcome.status == 0, outcome.err
    assert "episodes of its own" in outcome.err
    assert read_yaml(Path("out/search/trial_1/config.yaml"))["data"]["init_args"]["eval_seed"] is None
