"""Time columns, costs and unreadable rows."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_rl.data.datasets import read_dataset
from lightning_rl.utils.errors import InputError
from tests.datasets.logs import pairs

pytestmark = pytest.mark.filterwarnings("error")
COLUMNS = {"time": "at", "observations": "level", "actions": "valve", "costs": "cost"}
# Over midnight and a month's end, with two rows missing after the third.
TIMES = [datetime(2024, 3, 31, 22) + timedelta(hours=hours) for hours in (0, 1, 2, 5, 6, 7)]
PAIRS = [(0, 1), (1, 2), (3, 4), (4, 5)]


def lines_of(stamps):
    return [f"{stamp};{row};0.5;{row + 1}" for row, stamp in enumerate(stamps)]


def read(lines, columns=None, header="at;level;valve;cost", max_episode_steps=None, **csv):
    Path("log.csv").write_text("\n".join([header, *lines]))
    return read_dataset("log.csv", columns=COLUMNS | (columns or {}), csv=csv, max_episode_steps=max_episode_steps)


def written(form):
    return [time.strftime(form) for time in TIMES]


@pytest.mark.parametrize(
    ("stamps", "options"),
    [
        *(
            (written(form), {})
            for form in (
                "%Y-%m-%d %H:%M:%S",
                "%Y-%m-%dT%H:%M:%S.%fZ",
                "%Y/%m/%d %H:%M UTC",
                "%d.%m.%Y %H:%M:%S,000",
                "%m/%d/%Y %I:%M:%S %p",
                "%d-%b-%y %H:%M",
                "%A, %B %d, %Y %I:%M%p",
                "%a %b %d %H:%M:%S %Y",
                "%Y%m%dT%H%M%S",
                "%Y%m%d%H%M",
            )
        ),
        ([stamp.removesuffix(" 00:00") for stamp in written("%d/%m/%Y %H:%M")], {}),
        (written("%d/%m/%y %H:%M"), {"day_first": True}),
        (written("%j of %Y at %Hh"), {"time_format": "%j of %Y at %Hh"}),
        ([1_700_000_000_000 + 100 * step for step in (0, 1, 2, 5, 6, 7)], {}),
        ([0.1, 0.2, 0.3, 0.5, 0.6, 0.7], {"max_gap": 0.1}),
        ([0, 10, 21, 45, 54, 65], {}),
        ([f"{time + timedelta(days=-8857):%m/%d/%y %H:%M}" for time in TIMES], {}),  # from 1999 into 2000
        *(
            ([f"{day}{hour}:00{dash}{hour + 1}:00" for hour in (10, 11, 12, 15, 16, 17)], {})
            for day in ("", "2024-03-01 ")
            for dash in ("-", " - ", "–", " to ")
        ),
        ([f"{time:%Y-%m-%d %H:%M}-{time + timedelta(hours=1):%H:%M}" for time in TIMES], {}),
        ([f"{time:%d.%m.%Y %H:%M} - {time + timedelta(hours=1):%d.%m.%Y %H:%M}" for time in TIMES], {}),
        ([f"{time:%Y-%m-%d %I:%M %p}-{time + timedelta(hours=1):%I:%M %p}" for time in TIMES], {}),
        ([f"2024-11-03 {at}:00" for at in ("0:00-04", "1:00-04", "1:00-05", "4:00-05", "5:00-05", "6:00-05")], {}),
        ([f"08:0{minute}" for minute in (0, 1, 2, 5, 6, 7)], {}),
        ([f"2024-{month:02}-01" for month in (1, 2, 3, 5, 6, 7)], {}),
        ([f"01/02/2024 08:0{minute}" for minute in (0, 1, 2, 5, 6, 7)], {}),
        ([f"2024-10-27 0{at}" for at in ("1:00+02", "2:00+0200", "2:00+01:00", "5:00 CET", "5:00Z", "1:00-05:00")], {}),
        ([f"2024-10-27 0{hour}:00" for hour in (1, 2, 2, 5, 6, 7)], {"time_zone": "Europe/Berlin"}),
        ([f"2024-03-31 0{hour}:00" for hour in (0, 1, 3, 5, 6, 7)], {"time_zone": "Europe/Berlin"}),
    ],
)
def test_gaps_end_episodes(stamps, options):
    dataset = read(lines_of(stamps), **options)
    assert pairs(dataset) == PAIRS
    assert dataset.episode_returns().tolist() == [-3, -9]


def test_other_ways_to_give_the_same_times():
    expected, lines = read(lines_of(TIMES)).fingerprint(), lines_of(TIMES)
    frame = pd.DataFrame({"at": TIMES, "level": range(6), "valve": 0.5, "cost": range(1, 7)})
    summer_ends = lines_of(f"2024-10-27 0{hour}:00" for hour in (1, 2, 2, 5, 6, 7))
    for dataset in (
        read(lines[::-1]),
        read([lines[row] for row in (3, 0, 5, 2, 1, 4)]),
        read(summer_ends[::-1], time_zone="Europe/Berlin"),
        read(lines_of(written("%d.%m.%Y;%H:%M")), {"time": ["day", "at"]}, "day;at;level;valve;cost"),
        read_dataset(frame, columns=COLUMNS),
        read_dataset(frame.assign(at=frame["at"].dt.tz_localize("Asia/Tokyo")), columns=COLUMNS, csv={"max_gap": "1h"}),
    ):
        assert dataset.fingerprint() == expected
    with pytest.warns(UserWarning, match="Left out 2 rows that repeat"):
        assert read(lines + lines[1:3]).fingerprint() == expected
    assert frame["cost"].tolist() == [1, 2, 3, 4, 5, 6]


def test_the_longest_gap_can_be_set_and_uneven_steps_ask_for_it():
    assert len(read(lines_of(TIMES), max_gap="3h")) == 5
    with pytest.warns(UserWarning, match="more than 1.5, which is 2 in 6 rows.* max_gap"):
        read(lines_of([0, 1, 5, 6, 9, 10]))


def test_machines_that_share_a_log_are_taken_apart():
    lines = [f"{time};{10 * machine + time};0.5;1;m{machine}" for time in range(3) for machine in range(2)]
    header = "at;level;valve;cost;machine"
    assert pairs(read(lines, {"episode": "machine"}, header)) == [(0, 1), (1, 2), (10, 11), (11, 12)]
    with pytest.raises(InputError, match=r"row 2: row 3 has the same time, but other values.* episode"):
        read(lines, header=header)


def test_columns_called_time_or_costs_play_no_role_unless_named():
    log = {"observations": np.arange(3), "actions": np.ones(3), "rewards": np.ones(3), "timeouts": np.zeros(3)}
    more = {"time": [9, 1, 2], "costs": np.ones(3), "categories": list("abc")}
    assert read_dataset(log | more).fingerprint() == read_dataset(log).fingerprint()


@pytest.mark.parametrize(
    ("stamps", "options", "message"),
    [
        (["01/02/2024", "02/02/2024"], {}, "'01/02/2024' may have the day first or the month first.* day_first"),
        (["13/02/24", "14/02/24"], {}, "the day first or the year first"),
        (["13/02/2024", "02/14/2024"], {}, "mixes dates with the day first.* and with the month first"),
        (["13/02/2024", "14/02/2024"], {"day_first": False}, "row 2: expected a date, found '13/02/2024'"),
        (["2024-02-28", "2024-02-30"], {}, "row 3: expected a date"),
        (["2024-02-28", "", "2024-02-29"], {}, "row 3: expected a time, found an empty cell"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], {}, "row 2 has a time zone, but row 3 has none"),
        (["2024-10-27 02:00", "2024-10-27 02:00"], {}, "clocks went back.* time_zone"),
        (["2024-10-27 01:00", "2024-10-27 02:00"], {"time_zone": "Europe/Berlin"}, "row 3: the clocks .* ambiguous"),
        (["23:58", "23:59", "00:00"], {}, "no dates, and goes back at row 4"),
        ([1, 2], {"max_gap": "5min"}, "unknown unit"),
        ([1, 2], {"max_gap": "soon"}, "max_gap is a positive number"),
        ([1, 2], {"time_zone": "Berlin"}, "time_zone is such as"),
        ([1, 2], {"columns": {"time": []}, "max_gap": 1}, "needs a time column"),
        ([1, 2], {"columns": {"rewards": "valve"}}, "both rewards and costs"),
    ],
)
def test_refusals(stamps, options, message):
    with pytest.raises(InputError, match=message):
        read(lines_of(stamps), **options)


MESSY = "at;level;valve;cost;mode;gear;run;done"
ROLES = {"observations": ["level", "mode"], "categories": "gear", "episode": "run", "terminals": "done"}


def messy(**cells):
    rows = [dict(zip(MESSY.split(";"), (row, row, "open", 1, "idle", 3, "a", 0), strict=True)) for row in range(7)]
    rows[3] |= {"mode": "rare", "valve": "rare"} | cells
    return [";".join(map(str, row.values())) for row in rows]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("cells", [{"level": "Bad"}, {"cost": ""}, {"level": "inf"}, {"done": 2}, {"run": ""}])
def test_no_transition_bridges_a_dropped_row(cells, timed):
    columns, options = (ROLES, {"max_gap": 9}) if timed else (ROLES | {"time": []}, {})
    with pytest.raises(InputError, match=r"row 5.* drop_unreadable"):
        read(messy(**cells), columns, MESSY, **options)
    with pytest.warns(UserWarning, match=f"Dropped 1 of 7 rows .*'{next(iter(cells))}': 1.* row 5"):
        dataset = read(messy(**cells), columns, MESSY, drop_unreadable=True, **options)
    assert pairs(dataset) == [(0, 1), (1, 2), (4, 5), (5, 6)]
    assert dataset.episode_lengths().tolist() == [2, 2]
    assert (dataset.observation_space["mode"].labels, dataset.action_space.labels) == (("idle",), ("open",))


@pytest.mark.parametrize("cells", [{"at": "?"}, {"mode": "#N/A"}, {"gear": "NaN"}, {"valve": "N/A"}])
@pytest.mark.parametrize("order", [range(7), range(6, -1, -1), (3, 5, 0, 2, 6, 1, 4)])
def test_nor_where_the_rows_need_sorting(cells, order):
    with pytest.warns(UserWarning, match="Dropped 1 of 7"):
        dataset = read([messy(**cells)[row] for row in order], ROLES, MESSY, drop_unreadable=True, max_gap=9)
    assert pairs(dataset) == [(0, 1), (1, 2), (4, 5), (5, 6)]


def test_a_dropped_row_counts_towards_the_time_limit():
    with pytest.warns(UserWarning, match="Dropped 1 of 7"):
        dataset = read(messy(cost=""), {"time": []}, MESSY.replace("done", "x"), 5, drop_unreadable=True)
    assert pairs(dataset) == [(0, 1), (1, 2), (5, 6)]


def test_rows_that_share_a_time_can_be_dropped_too():
    with pytest.warns(UserWarning, match="Dropped 2 of 6 rows.* the same time"):
        assert pairs(read(lines_of([0, 1, 2, 2, 3, 4]), drop_unreadable=True)) == [(0, 1), (4, 5)]


def test_a_failed_reading_does_not_hide_a_wrong_decimal_mark():
    Path("commas.csv").write_text("observations;actions;rewards;timeouts\n1,5;0;0;0\nBad;1;0;0\n2,5;0;0;1\n")
    with pytest.raises(InputError, match=r"found '1,5'\. If ',' is the decimal mark"):
        read_dataset("commas.csv")


def test_dropping_does_not_hide_a_wrong_option():
    with pytest.raises(InputError, match=r"6 of 6 rows are unreadable.* decimal mark"):
        read(lines_of(TIMES), decimal=",", drop_unreadable=True)


@pytest.mark.parametrize(
    ("stamps", "levels"),
    [
        (["12/30/99", "12/31/99", "01/01/00", "01/02/00"], [2, 3, 0, 1]),
        (["2024-03-01 22:00-23:00", "2024-03-01 23:00-00:00", "2024-03-02 00:00-01:00"], [1, 2, 0]),
    ],
)
def test_a_stored_runs_times_keep_the_order_that_it_learned_them_in(stamps, levels):
    assert read(lines_of(stamps)).observations.ravel().tolist() == sorted(levels)
    stored = read_dataset("log.csv", columns=COLUMNS, csv={"max_gap": "2D"}, strict_reading=False)
    assert stored.observations.ravel().tolist() == levels
