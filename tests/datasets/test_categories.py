import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from lightning_rl import BC, EnvData, OfflineData, compare, load
from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.datasets.blocks import BLOCK_ROWS
from lightning_rl.experiments.export import export_policy
from lightning_rl.utils.errors import InputError
from tests.helpers import assert_same_weights, fit, run_cli, tiny
from tests.toy_envs import Sampled

COLUMNS = {"observations": ["mode", "heat", "gear"], "categories": "gear", "timeouts": []}


def table(**changes):
    """The action tells which mode and gear the row has."""
    modes, gears = np.resize(["run", "idle"], 60), np.resize([10, 50, 20], 60)
    actions = [f"{mode}_{gear}" for mode, gear in zip(modes, gears, strict=True)]
    return pd.DataFrame(
        {"mode": modes, "heat": np.arange(60) % 5 / 2, "gear": gears, "actions": actions, "rewards": 0} | changes
    )


def saved(frame):
    frame.to_csv("log.csv", index=False)
    return "log.csv"


def labels(dataset):
    return {name: getattr(part, "labels", None) for name, part in dataset.observation_space.items()}


@pytest.fixture(scope="module")
def agent():
    return fit(tiny(BC, hidden=[16], batch_size=32, lr=0.03), OfflineData(table(), steps=100, columns=COLUMNS))


def test_every_source_gives_the_same_labels():
    dataset = read_dataset(saved(table()), columns=COLUMNS)
    assert labels(dataset) == {"mode": ("idle", "run"), "heat": None, "gear": (10, 20, 50)}
    assert dataset.observations[:2].tolist() == [[0, 1, 0], [0.5, 0, 2]]
    np.savez("log.npz", **{name: np.array(column.tolist()) for name, column in table().items()})
    padded = table(mode=np.resize([" run", "idle ", "run", "idle"], 60), gear=np.resize(["10.0", "50", "020"], 60))
    for source in (table(), table().astype({"mode": "category"}), "log.npz", saved(padded)):
        assert read_dataset(source, columns=COLUMNS).fingerprint() == dataset.fingerprint()
    implied = COLUMNS | {"observations": ["mode", "heat"]}
    assert read_dataset(table(), columns=implied).fingerprint() == dataset.fingerprint()
    assert read_dataset(table().replace("run", "work"), columns=COLUMNS).fingerprint() != dataset.fingerprint()


def test_a_label_may_first_appear_late_or_only_as_a_successor():
    modes = ["run"] * BLOCK_ROWS + ["idle", "alarm"]
    frame = pd.DataFrame({"mode": modes[:-1], "then": modes[1:], "actions": 0.5, "rewards": 0})
    dataset = read_dataset(saved(frame), columns={"observations": "mode", "next_observations": "then"})
    assert labels(dataset) == {"mode": ("alarm", "idle", "run")}
    assert (dataset.observations[-2:, 0].tolist(), dataset.successors[-2:, 0].tolist()) == ([2, 1], [1, 0])
    assert dataset.ends.sum() == 1


@pytest.mark.parametrize("slip", ["Idle", "idle.", "ｉｄｌｅ", "idle\0"])
def test_labels_that_look_alike_are_refused(slip):
    with pytest.raises(InputError, match=r"mode has both .* spell them alike"):
        read_dataset(table(mode=["idle"] * 59 + [slip]), columns=COLUMNS)


def test_an_accent_is_the_same_however_unicode_writes_it():
    dataset = read_dataset(table(mode=["\xe9t\xe9", "e\u0301te\u0301", "hiver"] * 20), columns=COLUMNS)
    assert labels(dataset)["mode"] == ("hiver", "\xe9t\xe9")
    assert dataset.observations[:3, 1].tolist() == [1, 1, 0]


def test_any_text_is_a_label_if_the_column_is_named():
    path = saved(table(gear=np.resize(["1", "2nd", "NA"], 60)))
    assert labels(read_dataset(path, columns=COLUMNS))["gear"] == ("1", "2nd", "NA")


@pytest.mark.parametrize(
    ("changes", "columns", "message"),
    [
        ({"mode": ["run"] * 59 + [""]}, {}, "'mode', row 61: expected a label.* an empty cell"),
        ({"gear": [1] * 59 + ["NaN"]}, {}, "'gear', row 61: expected a label, found 'NaN'"),
        ({"heat": [1] * 59 + ["Bad"]}, {}, "'heat', row 61: expected a finite number.* categories"),
        ({"mode": [f"note {row}" for row in range(60)]}, {}, "60 different texts"),
        ({}, {"categories": "actions"}, "set action_choices"),
        ({}, {"next_observations": "heat"}, "needs a column for each"),
    ],
)
def test_refusals(changes, columns, message):
    with pytest.raises(InputError, match=message):
        read_dataset(saved(table(**changes)), columns=COLUMNS | columns)


def test_the_policy_takes_rows_as_the_log_has_them(agent):
    policy, frame = agent.policy(), table()
    for row in (
        {"gear": 50, "heat": 1.0, "mode": "idle", "note": None},
        {"mode": " idle", "heat": "1.0", "gear": "50"},
        ["idle", 1, 50.0],
        frame.iloc[1],
    ):
        assert policy(row) == "idle_50"
    for batch in (frame, frame.to_dict("records"), frame[COLUMNS["observations"]].to_numpy()):
        assert policy(batch).tolist() == frame["actions"].tolist()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["idel", 1, 50], r"obs\['mode'\] is 'idel', which .* never had. Its labels are 'idle', 'run'.*idle"),
        ([0, 1, 50], r"obs\['mode'\] is 0"),
        (["idle", 1, 2], r"obs\['gear'\] is 2.* 10, 20, 50"),
        (["idle", "hot", 50], "does not fit"),
        (["idle", 1], r"keys \['mode', 'heat', 'gear'\]"),
        ({"mode": "idle", "heat": 1}, "lacks the column 'gear'"),
    ],
)
def test_the_policy_refuses_what_the_log_never_had(agent, row, message):
    with pytest.raises(InputError, match=message):
        agent.policy()(row)


def test_labels_survive_resuming_and_loading():
    data = partial(OfflineData, saved(table()), columns=COLUMNS)
    whole = fit(tiny(BC), data(steps=120))
    fit(tiny(BC), data(steps=100), "run")
    last = Path("run/checkpoints/last.ckpt")
    fit(tiny(BC), data(steps=120), "run", ckpt_path=last)
    assert_same_weights(load(last).state_dict(), whole.state_dict())
    assert load(last).policy()(table()).tolist() == whole.policy()(table()).tolist()
    with pytest.raises(InputError, match=r"trained to observe.*'run'.*'work'"):
        fit(load(last), OfflineData(table().replace("run", "work"), steps=10, columns=COLUMNS))


def test_an_export_takes_codes_as_they_are_and_text_by_position(agent):
    onnxruntime, frame = pytest.importorskip("onnxruntime"), table()
    export_policy(agent, "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    inputs = {
        "obs.mode": np.int64(frame["mode"] == "run"),
        "obs.heat": np.float32(frame["heat"]),
        "obs.gear": np.int64(frame["gear"]),
    }
    assert np.take(agent.actions.labels, session.run(None, inputs)[0]).tolist() == frame["actions"].tolist()
    for unknown in ({"obs.gear": np.full(60, 2)}, {"obs.mode": np.full(60, -1)}):
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, inputs | unknown)


def test_an_exports_metadata_names_the_labels(agent):
    export_policy(agent, "policy.pt2")
    torch.export.load("policy.pt2", extra_files=(files := {"metadata.json": ""}))
    metadata = json.loads(files["metadata.json"])
    parts = dict(metadata["observation_space"]["parts"])
    assert (parts["mode"]["labels"], parts["gear"]["labels"]) == (["idle", "run"], [10, 20, 50])
    assert metadata["action_space"]["labels"] == list(agent.actions.labels)


def test_inspect_takes_rows_as_the_log_has_them(agent):
    policy, frame = agent.policy(), table()
    probabilities = policy.inspect(frame)["action_probabilities"]
    assert np.take(agent.actions.labels, probabilities.argmax(axis=1)).tolist() == frame["actions"].tolist()
    np.testing.assert_allclose(policy.inspect(["idle", 0.5, 50])["action_probabilities"], probabilities[1], atol=1e-6)


def test_an_extractor_gets_each_labels_position():
    seen = []

    class Noting(torch.nn.Module):
        def __init__(self, space):
            super().__init__()

        def forward(self, obs):
            seen.append(obs)
            return torch.stack([obs["mode"], obs["gear"]], dim=-1).float()

    trained = fit(tiny(BC, extractor=Noting), OfflineData(table(), steps=1, columns=COLUMNS))
    trained.policy().inspect({"mode": "run", "heat": 1, "gear": 50})
    assert (seen[-1]["mode"].tolist(), seen[-1]["gear"].tolist()) == ([1], [2])


def test_compare_refuses_an_env_without_the_logs_labels(agent):
    with pytest.raises(InputError, match=r"log cannot play in CartPole-v1.*trained to observe.*'idle', 'run'"):
        compare({"log": agent, "random": "random"}, data=EnvData("CartPole-v1"))


def test_compare_and_a_trace_play_a_policy_with_labelled_actions():
    frame = table(actions=np.resize(["left", "right"], 60), speed=np.arange(60) / 60, angle=0.1, turn=0.2)
    columns = {"observations": ["heat", "speed", "angle", "turn"], "timeouts": []}
    data = {"env": "CartPole-v1", "columns": columns, "action_choices": ["left", "right"], "eval_episodes": 0}
    fit(tiny(BC), OfflineData(saved(frame), steps=1, **data), "run")
    result = compare(["run", "random"], "page", episodes=5)
    assert run_cli("test", "--ckpt_path", "run", "--episodes", 1, "--trace", "trace.csv").status == 0
    assert len(result.returns["run"]) == 5 and Path("page/compare.html").is_file()
    assert set(pd.read_csv("trace.csv")["action"]) <= {0, 1}


@pytest.mark.parametrize(
    ("space", "observations", "first"),
    [
        (Discrete(60), ["gear"], [50]),
        (Box(0, 99, (2,)), ["gear", "heat"], [50, 0.5]),
        (Tuple([Discrete(60), Box(0, 9, (1,))]), ["gear", "heat"], [0.5, 50]),
        (Dict(gear=Discrete(60), heat=Box(0, 9, (1,))), ["heat", "gear"], [0.5, 50]),
    ],
)
@pytest.mark.parametrize("categories", [[], "gear"])
def test_an_envs_space_decides_what_the_columns_are(space, observations, first, categories):
    columns = COLUMNS | {"observations": observations, "categories": categories}
    data = OfflineData(table(actions=0), env=partial(Sampled, space, Discrete(2)), columns=columns)
    assert torch.equal(data.split(0.99)[0].gather(np.array([1])).vector, torch.tensor([first]).float())


@pytest.mark.parametrize(("column", "message"), [("mode", "holds labels such as 'idle'"), ("gear", "row 1 .* outside")])
def test_an_env_refuses_what_it_cannot_have_shown(column, message):
    columns = {"observations": column, "categories": column, "timeouts": []}
    with pytest.raises(InputError, match=message):
        OfflineData(table(actions=0), env=partial(Sampled, Discrete(30), Discrete(2)), columns=columns).split(0.99)


def test_a_log_with_fewer_labels_can_be_read_in_an_agents_terms(agent):
    dataset = read_dataset(table(gear=50, mode="run"), columns=COLUMNS).observed_as(agent.observations.space)
    assert dataset.observations[1].tolist() == [0.5, 1, 2]
