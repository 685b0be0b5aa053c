"""One table as a CSV file, compressed, as a workbook, as Parquet and as a DataFrame."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box

from lightning_rl import InputError, OfflineData
from lightning_rl.data.datasets import read_dataset
from tests.datasets.logs import SMALL_LOG_PAIRS, pairs, small_log

pytest.importorskip("openpyxl")
pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("error")

FORMS = ["log.csv.gz", "log.csv.bz2", "log.csv.xz", "log.zip", "log.xlsx", "log.parquet", "log.gzip", "frame"]
TIMES = pd.date_range("2024-03-31 22:00", periods=6, freq="h")
TABLE = pd.DataFrame(
    {
        "batch": [1, 1, 1, 2, 2, 2],
        "at": TIMES,
        "day": TIMES.normalize(),
        "hour": TIMES.time,
        " level": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
        "mode": ["run", "idle ", "run", "run", "idle", "None"],
        "open": ["yes", "no"] * 3,
        "gear": pd.array([10, 50, 20] * 2, dtype="Int64"),
        "valve": ["1.5", "2.5", "3.5"] * 2,
        "reward": [1, 2, 3, 4, 5, 6],
        "done": [False, False, True] * 2,
    }
)
COLUMNS = {"observations": ["level", "mode", "open"], "categories": "gear", "actions": "valve", "rewards": "reward"}
COLUMNS |= {"terminals": "done", "episode": "batch", "time": "at"}


def saved(table, form):
    if form == "frame":
        return table
    writers = {".xlsx": table.to_excel, ".parquet": table.to_parquet, ".gzip": table.to_parquet}
    writers.get(Path(form).suffix, table.to_csv)(form, index=False)
    return form


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_dataset(form):
    expected = read_dataset(saved(TABLE, "log.csv"), columns=COLUMNS)
    assert expected.observations[:2].tolist() == np.float32([[0.1, 1, 2, 0], [0.2, 0, 1, 2]]).tolist()
    for time in ("at", ["day", "hour"]):
        assert (
            read_dataset(saved(TABLE, form), columns=COLUMNS | {"time": time}).fingerprint() == expected.fingerprint()
        )


@pytest.mark.parametrize("form", ["log.xlsx", "log.parquet", "frame"])
def test_every_form_leaves_out_the_same_rows(form):
    table = pd.DataFrame({"id": [*"123456", "Total"], "observations": [1, 2, None, 4, 5, 6, 18], "actions": 0.5})
    source, columns = saved(table.assign(rewards=1), form), {"timeouts": []}
    with pytest.raises(InputError, match=r"observations'?, row (4|2 \(counting from 0\)): .* an empty cell"):
        read_dataset(source, columns=columns)
    with pytest.warns(UserWarning, match="Dropped 1 of 6"):
        assert pairs(read_dataset(source, columns=columns, csv={"drop_unreadable": True})) == [(1, 2), (4, 5), (5, 6)]


@pytest.mark.parametrize("form", FORMS[:-1])
def test_a_damaged_file_is_refused(form):
    path = Path(saved(TABLE, form))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="intact"):
        read_dataset(path, columns=COLUMNS)


def test_the_sheet_is_the_one_with_the_columns():
    def write(**sheets):
        with pd.ExcelWriter("log.xlsx") as book:
            for name, table in sheets.items():
                table.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
        return "log.xlsx"

    assert len(read_dataset(write(Notes=TABLE[["mode"]], May=TABLE), columns=COLUMNS)) == 6
    with pytest.raises(InputError, match=r"sheet to one of \['May', 'June'\]"):
        read_dataset(write(May=TABLE, June=TABLE[:3]), columns=COLUMNS)
    assert len(read_dataset("log.xlsx", columns=COLUMNS, csv={"sheet": "June"})) == 3


def test_a_named_index_is_a_column():
    assert len(read_dataset(TABLE.set_index(["batch", "at"]), columns=COLUMNS)) == 6


def test_an_empty_row_is_blank_unless_it_has_a_time():
    table = pd.DataFrame(dict.fromkeys(["observations", "actions", "rewards", "timeouts"], (0, None, 0)))
    assert len(read_dataset(table)) == 1
    with pytest.raises(InputError, match="row 1 "):
        read_dataset(table.set_axis(TIMES[:3]))


def test_a_cell_may_hold_a_vector():
    table = pd.DataFrame({name: list(values) for name, values in small_log().items()})
    assert pairs(read_dataset(saved(table, "log.parquet"))) == SMALL_LOG_PAIRS


@pytest.mark.parametrize("form", ["frame", "log.parquet", "dict"])
def test_categorical_numbers_are_no_amounts(form):
    codes = pd.Categorical([1, 5, 20] * 2)
    table = pd.DataFrame({"observations": codes, "actions": codes, "rewards": 1, "timeouts": 0})
    source = dict(table.items()) if form == "dict" else saved(table, form)
    observed, acted = OfflineData(source).spaces()
    assert observed["observations"].labels == acted.labels == (1, 5, 20)
    assert OfflineData(source, action_range=(0, 20)).spaces()[1] == Box(0, 20, (1,))
    assert OfflineData(source, strict_reading=False).spaces()[1] == Box(1, 20, (1,))


def test_numbers_that_pandas_read_as_categories_are_no_amounts():
    Path("log.csv").write_text("observations,actions,rewards,timeouts\n" + "1,0.5,1,0\n20,0.5,1,0\n" * 2)
    table = pd.read_csv("log.csv", dtype={"observations": "category"})  # which are text
    assert read_dataset(table).observation_space["observations"].labels == (1, 20)


def test_a_frames_index_may_say_that_a_row_is_a_summary():
    table = pd.DataFrame({"observations": [1.0, 2, 4], "actions": 0.5, "rewards": 1, "timeouts": 0})
    table.loc["mean"] = table.mean()
    assert pairs(read_dataset(table)) == [(1, 2), (2, 4)]
