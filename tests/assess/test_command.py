"""`lightning-rl assess`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from lightning_rl import ALH, BC, CQL, DDPG, DQN, TD3, OfflineData, OptionCritic
from lightning_rl.experiments.assess import episodes
from lightning_rl.experiments.assess.assessment import assess
from lightning_rl.experiments.assess.episodes import LoggedEpisodes
from lightning_rl.runs.checkpoint import read_checkpoint, write_checkpoint
from lightning_rl.utils.errors import InputError
from tests.helpers import fit, run_cli, tiny

COLUMNS = "{observations: [load], actions: $mode$, rewards: profit, terminals: done}"
LABELS = ["<b>boost", "coast", "idle"]


def write_log(path, chances, count=400):
    """One step. Boosting pays 1, and the others nothing."""
    random = np.random.default_rng(0)
    modes = random.choice(LABELS, count, p=chances)
    table = {"load": random.random(count), "$mode$": modes, "profit": 1.0 * (modes == LABELS[0]), "done": 1}
    pd.DataFrame(table).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It always boosts."""
    folder = tmp_path_factory.mktemp("assess")
    data = ["--data.dataset", write_log(folder / "log.csv", [0.6, 0.2, 0.2]), "--data.columns", COLUMNS]
    model = ["--model", "BC", "--model.hidden", "[4]", "--model.lr", 0.05, "--data", "OfflineData"]
    assert run_cli("fit", *model, *data, "--data.steps", 50, "--out", folder / "run").status == 0
    return folder / "run"


def assessed(*arguments):
    outcome = run_cli("assess", "--out", "out", *arguments)
    assert outcome.status == 0, outcome.err
    return json.loads(Path("out/assessment.json").read_text()), Path("out/assessment.html").read_text("utf-8"), outcome


def built(kind, observation_space, action_space, **settings):
    agent = tiny(kind, **settings)
    agent.build_for(observation_space, action_space)
    return agent


def arrays(actions, observations=None):
    observations = np.zeros((len(actions), 1)) if observations is None else observations
    ones = np.ones(len(actions))
    return {"observations": observations, "actions": np.array(actions), "rewards": ones, "terminals": ones}


def test_a_run_is_judged_by_its_best_checkpoint_on_its_own_log(run):
    copy = Path(shutil.copytree(run, "<i>run"))
    numbers, page, outcome = assessed("--ckpt_path", copy)
    assert (numbers["verdict"], numbers["episodes"], numbers["horizon"]) == ("better", 400, 1)
    assert numbers["policy_return"]["value"] == pytest.approx(1, abs=0.05)
    assert "trained on this log" in numbers["notes"][0]
    assert outcome.out.startswith("verdict: better\n")
    assert str(copy / "checkpoints/best.ckpt") in outcome.err
    assert "&lt;i&gt;run" in page
    assert "<i>" not in page
    assert page.count("<img") == page.count('src="data:image/png') == 4
    assert [path.name for path in Path().iterdir() if path != copy] == ["out"]


def test_another_log_is_read_as_the_runs_own_and_too_little_of_it_says_so(run):
    numbers, page, _ = assessed("--ckpt_path", run, "--data.dataset", write_log("few.csv", [0.5, 0.5, 0], 12))
    assert (numbers["verdict"], numbers["difference"], numbers["notes"]) == ("cannot tell", None, [])
    assert "too few episodes: 12" in numbers["reasons"][0]
    assert numbers["reasons"][0] in page


def test_an_online_run_needs_a_log_but_not_its_env():
    env = ["--data.env", "CartPole-v1", "--data.steps", 20, "--data.eval_episodes", 0]
    assert run_cli("fit", "--model", "DQN", "--model.hidden", "[4]", *env, "--out", "run").status == 0
    checkpoint = read_checkpoint(last := Path("run/checkpoints/last.ckpt"))
    checkpoint["lightning_rl"]["data"]["settings"]["env"] = checkpoint["lightning_rl"]["data"]["env"] = "Gone-v0"
    write_checkpoint(checkpoint, last)
    assert "--data.dataset" in run_cli("assess", "--ckpt_path", "run", "--out", "out").err
    random = np.random.default_rng(0)
    log = arrays(random.integers(2, size=300), random.normal(size=(300, 4)))
    np.savez("log.npz", **log | {"terminals": np.arange(300) % 3 == 2, "timeouts": np.zeros(300)})
    numbers, page, outcome = assessed("--ckpt_path", "run", "--data.dataset", "log.npz")
    assert (numbers["verdict"], numbers["logged_return"]) == ("cannot tell", 3)
    assert outcome.err.count("\n") == 1 and "It is untrained" in outcome.err
    assert numbers["policy_return"]["value"] == pytest.approx(3)
    assert page.count("<img") == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "out", "--data.env", "CartPole-v1"], "no env"),
        (["--out", "out", "--data.dataset", "wide.npz"], "does not fit the policy"),
        (["--out", "wide.npz"], "must be a folder"),
        ([], "--out"),
    ],
)
def test_refusals_write_nothing(run, arguments, message):
    np.savez("wide.npz", **arrays(["coast"] * 3, np.zeros((3, 2))), timeouts=np.zeros(3))
    outcome = run_cli("assess", "--ckpt_path", run, *arguments)
    assert (outcome.status, message in outcome.err, Path("out").exists()) == (2, True, False), outcome.err


def test_a_table_in_another_form_is_read_as_the_runs_was(run):
    pd.read_csv(run.with_name("log.csv")).to_csv("log.csv.gz", index=False)
    outcome = run_cli("assess", "--ckpt_path", run, "--data.dataset", "log.csv.gz", "--out", "out")
    assert outcome.status == 0, outcome.err


@pytest.mark.filterwarnings("ignore:The dataset has no timeouts")
class TestReading:
    def test_choices_are_matched_by_value_or_by_the_given_order(self):
        agent = built(DQN, Box(-1, 1, (1,)), Discrete(3, start=1))
        for actions, choices in (([3, 1], None), ([3, 1], True), (["c", "a"], ["a", "b", "c"])):
            rows = episodes.read_for(agent, OfflineData(arrays(actions), action_choices=choices))
            assert LoggedEpisodes(rows).actions.tolist() == [[2], [0]]
        for actions, message in (([1, 4], "row 1.*found 4"), (["c", "a"], "List the labels")):
            with pytest.raises(InputError, match=message):
                episodes.read_for(agent, OfflineData(arrays(actions)))

    def test_amounts_are_compared_in_the_logs_units_whatever_the_policys_range(self):
        agent = built(TD3, Box(-1, 1, (1,)), Box(10, 20, (1,)))
        log = LoggedEpisodes(episodes.read_for(agent, OfflineData(arrays([0.0, 40.0]))))
        assert log.actions.tolist() == [[-1], [1]]
        assert float(log.actions_of(agent)[0]) == pytest.approx(agent.policy()([0.0])[0] / 20 - 1)

    @pytest.mark.parametrize("kind", [ALH, OptionCritic])
    def test_a_policy_with_memory_is_refused_by_name(self, kind):
        with pytest.raises(InputError, match=f"{kind.__name__} cannot be assessed.*memory"):
            assess(built(kind, Box(-1, 1, (1,)), Box(-1, 1, (1,))), OfflineData(arrays([0.1, 0.2])))

    def test_memory_that_only_exploring_uses_is_no_obstacle(self):
        agent = built(DDPG, Box(-1, 1, (1,)), Box(-1, 1, (1,)), noise_correlation=0.9)
        assert assess(agent, OfflineData(arrays([0.1, 0.2]))).actions["policy"].shape == (2, 1)

    def test_images_are_shrunk_and_a_large_log_is_sampled_with_notes(self, monkeypatch):
        monkeypatch.setattr(episodes, "MOST_ROWS", 40)
        random = np.random.default_rng(0)
        images = random.integers(256, size=(60, 16, 16, 1), dtype=np.uint8)
        agent = built(BC, Box(0, 255, (16, 16, 1), np.uint8), Discrete(2), encoder="mlp")
        state = torch.get_rng_state()
        found = assess(agent, OfflineData(arrays(random.integers(2, size=60), images)))
        assert found.log.states.shape == (40, 144)
        assert ["60 rows, 40 were used" in found.notes[0], "12 by 12" in found.notes[1]] == [True, True]
        assert torch.equal(state, torch.get_rng_state())

    def test_categories_are_numbered_as_the_policy_knows_them_though_the_log_lacks_one(self):
        def data(shifts):
            table = {"load": 0.5, "shift": shifts * 4, "valve": np.linspace(0, 1, 4 * len(shifts)), "r": 1, "done": 1}
            pd.DataFrame(table).to_csv("log.csv", index=False)
            roles = {"observations": ["load", "shift"], "actions": "valve", "rewards": "r", "terminals": "done"}
            return OfflineData("log.csv", columns=roles)

        agent = built(BC, *data(["day", "late", "night"]).spaces())
        log = LoggedEpisodes(episodes.read_for(agent, data(["night", "late"])))
        assert log.states[:2, 1:].tolist() == [[0, 0, 1], [0, 1, 0]]


def test_a_run_that_took_numbers_for_choices_knows_its_own_log():
    log = pd.DataFrame({"observations": range(9), "actions": [1, 5, 7] * 3, "rewards": 1, "terminals": 1})
    agent = fit(tiny(CQL), OfflineData(log, 2))
    found = assess(agent, OfflineData(log), learned_from=[agent.run.stream.fingerprint])
    assert "trained on this log" in found.notes[0]
