from pathlib import Path

import pytest

from lightning_rl.data.datasets import read_dataset
from lightning_rl.data.datasets.blocks import BLOCK_ROWS
from lightning_rl.utils.errors import InputError
from tests.datasets.logs import pairs

pytestmark = pytest.mark.filterwarnings("error")

TABLE = """run,x_2,x_1,valve,reward,done,note
NA,0.5,10,1.25,-1,False,café
NA,1.5,11,2.25,-2,True,
b,2.5,12,3.25,-3,False,ok
b,3.5,13,4.25,-4,False,ok
c,4.5,14,5.25,-5,False,ok
c,5.5,15,6.25,-6,False,ok
"""
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")
COLUMNS = {"observations": "x_*", "actions": ["valve"], "rewards": "reward", "terminals": "done", "episode": "run"}


@pytest.fixture
def read(tmp_path):
    def read(content, **csv):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(path, columns=COLUMNS, csv=csv)

    return read


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TABLE, {}),
        ("\ufeff" + TABLE.replace("\n", "\r\n"), {}),
        (TABLE.replace(",", ";"), {}),
        (TABLE.replace(",", "\t"), {}),
        (TABLE.replace(",", " , "), {}),
        (TABLE.replace("\n", ",\n"), {}),
        ("\n" + TABLE.replace("\nb", "\n\n,,,,,,\n  \nb"), {}),
        (TABLE.replace("False", "0.0").replace("True", "1.0"), {}),
        (TABLE.replace("False", "no").replace("True", "YES"), {}),
        (TABLE.replace("café", '"hot,\nstop"').replace("1.25", '"1.25"'), {}),
        (TABLE.replace(",", "|"), {"separator": "|"}),
        (TABLE.replace("valve", "Valve").replace("-", "−"), {}),
        (EUROPEAN, {"decimal": ","}),
        (EUROPEAN.replace("-1;", "−1,0;"), {"decimal": ","}),
        (TABLE.encode("cp1252"), {"encoding": "cp1252"}),
        (TABLE.encode("utf-16"), {"encoding": "utf-16"}),
        ("Plant log\n\n" + TABLE, {"skip_rows": 1}),
        ('"Plant log\nMay"\n' + TABLE, {"skip_rows": 1}),
        ('"Plant log\nMay"\n' + TABLE, {"skip_rows": 2}),
        ('\ufeff"Plant log\n\nMay",,\nby "Al"\n' + TABLE, {"skip_rows": 2}),
        ('"Plant log\n' + TABLE.replace("café", '"a"'), {"skip_rows": 1}),
        ('Log of the 5" pipe\n' + TABLE, {"skip_rows": 1}),
        (TABLE.replace("note", '"note\n(free)"'), {}),
        (TABLE.replace("x_2", '"x_2\n(m)"'), {}),
        (TABLE.replace("ok", '5" pipe'), {}),
        (TABLE.replace("ok", '""""'), {}),
        (TABLE.replace("ok", '"'), {"quotes": False}),
        (TABLE.replace("café", '"hot,\nso we shut valves 1, 2, 3, and 4, waited, checked, and left"'), {}),
        (TABLE.replace("café", '"was:\nNA,0.5,10,1,-1,False,ok"'), {"quotes": True}),
    ],
)
def test_ways_to_save_one_table(read, content, options):
    dataset = read(content, **options)
    assert dataset.observations[dataset.rows].tolist() == [[0.5, 10], [1.5, 11], [2.5, 12], [4.5, 14]]
    assert dataset.successor_rows.tolist() == [1, 1, 3, 5]
    assert dataset.actions.tolist() == [[1.25], [2.25], [3.25], [5.25]]
    assert dataset.rewards.tolist() == [-1, -2, -3, -5]
    assert dataset.terminals.tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TABLE.replace("3.25", ""), {}, "'valve', row 4: .* an empty cell"),
        (TABLE.replace("\nb,2.5", "\n\nb,NaN"), {}, "'x_2', row 5: .* 'NaN'"),
        (TABLE.replace("True", "2"), {}, "'done', row 3: expected 0, 1"),
        (TABLE.replace("b,3.5", ",3.5"), {}, "'run', row 5: expected an episode id"),
        (EUROPEAN, {}, "'x_2', row 2: .*'0,5'.* decimal"),
        (EUROPEAN.replace(";12;", ";1.200;"), {"decimal": ","}, "'x_1', row 4: .*'1.200'"),
        (TABLE.replace("3.25", "3,25"), {}, "Row 4 has more values"),
        (TABLE.replace("3.25", "3,2,5"), {}, "line 4"),
        (TABLE.replace(".", ","), {}, "first row has more values"),
        (TABLE.replace("note", "valve"), {}, "More than one column is called 'valve'"),
        (TABLE.replace("valve", "valves"), {}, "Did you mean valves"),
        ("Plant log\n" + TABLE, {}, "found 'Plant log'.* skip_rows"),
        (TABLE.encode("cp1252"), {}, "not utf-8"),
        (TABLE.replace("ok", '"', 2), {}, "On line 4, a quote .* to line 5.* quotes to false"),
        (TABLE.replace("ok", '"'), {}, "On line 4, a quote"),
        (TABLE.replace("ok", '"', 1), {}, "On line 4, a quote"),
        (TABLE.replace("café", '"hot').replace("-5,False,ok", '-5,False,5" pipe'), {}, "On line 2, .* to line 6"),
        (EUROPEAN.replace("ok", ' "', 2), {"decimal": ","}, "On line 4, a quote"),
        (TABLE.replace("\nb,", '\n",'), {}, "On line 4, a quote"),
        (TABLE.replace("note", '"').replace("café", '"'), {}, "On line 1, a quote"),
        (TABLE.replace("run", "a,b,run").replace("\nNA", '\n",",NA'), {}, "On line 2, .* several cells"),
        (TABLE.removesuffix("ok\n") + '"\n', {}, "row 7.* stray quote"),
        ('"Plant log\nMay"\n' + TABLE.replace("3.25", ""), {"skip_rows": 2}, "'valve', row 5"),
        (TABLE, {"quotes": "none"}, "true or false"),
        (TABLE.splitlines()[0], {}, "no rows"),
        ("", {}, "no header"),
        (TABLE, {"seperator": ";"}, "Did you mean separator"),
        (TABLE, {"separator": "tab"}, "one character"),
        (TABLE, {"encoding": "klingon"}, "klingon"),
    ],
)
def test_bad_tables(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_episodes_and_row_numbers_carry_across_blocks(read):
    lines = [TABLE.splitlines()[0]] + [f"{row // 10_000},{row},0,0,0,0," for row in range(BLOCK_ROWS + 10)]
    assert read("\n".join(lines)).episode_lengths().tolist() == [9999, BLOCK_ROWS + 9 - 10_000]
    lines[BLOCK_ROWS + 1] += "a,b"
    with pytest.raises(InputError, match=f"Row {BLOCK_ROWS + 2} has more"):
        read("\n".join(lines))


ROWS = ["1,0.5,1", "2,1.5,2", "3,2.5,1", "4,3.5,2"]
ROLES = {"observations": "o", "actions": "a", "rewards": "r", "timeouts": []}


def read_lines(lines, columns=ROLES, **options):
    Path("log.csv").write_text("\n".join(lines))
    return read_dataset("log.csv", columns=columns, **options)


@pytest.mark.parametrize(
    ("ending", "slip"),
    [(",", "1,200,2.5,1,"), (",ok", "1,200,2.5,1,"), ("", "1,200,2.5,1"), (",7", "2.5,1,7"), (",7,", "2.5,1,7,")],
)
def test_a_shifted_row_is_unreadable(ending, slip):
    lines = ["o,a,r,note", *(row + ending for row in ROWS[:2]), "", slip, *(row + ending for row in ROWS[2:])]
    with pytest.raises(InputError, match=r"row 5: it has \d cells"):
        read_lines(lines)
    with pytest.warns(UserWarning, match="Dropped 1 of 5"):
        assert pairs(read_lines(lines, csv={"drop_unreadable": True})) == [(1, 2), (3, 4)]


@pytest.mark.parametrize("notes", [["", "", "", ""], ["", ",ok", "", ""], [",ok", "", "", ",ok"], [",ok,"] * 4])
def test_empty_notes_may_be_left_out(notes):
    assert pairs(read_lines(["o,a,r,note", *map(str.__add__, ROWS, notes)])) == [(1, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize("columns", [ROLES, ROLES | {"categories": "id"}, ROLES | {"time": "id"}])
@pytest.mark.parametrize("summary", [["Total,10,8,6"], ["Sum:,10,8,6", "Average,2.5,2,1.5"], ["Grand total,,,6"]])
def test_a_summary_is_no_step(columns, summary):
    lines = ["id,o,a,r", *(f"{number},{row}" for number, row in enumerate(ROWS))]
    expected = read_lines(lines, columns).fingerprint()
    assert read_lines(lines + summary, columns).fingerprint() == expected
    assert read_lines([*lines[:3], "Subtotal,3,2,3", *lines[3:], *summary], columns).fingerprint() == expected


@pytest.mark.parametrize("ids", [["low", "average", "low", "average"], ["5%", "max", "9%", "5%"], ["Total 1"] * 4])
def test_a_label_is_no_summary(ids):
    assert len(read_lines(["id,o,a,r", *map(",".join, zip(ids, ROWS, strict=True))])) == 3


@pytest.mark.parametrize("summary", [["Moyenne,2.5,2,1.5"], ["Total,10,8,6", "Std dev,1,1,1"]])
def test_any_word_below_unused_ids_marks_a_summary(summary):
    lines = ["id,o,a,r", *(f"{number},{row}" for number, row in enumerate(ROWS))]
    assert pairs(read_lines(lines + summary)) == [(1, 2), (2, 3), (3, 4)]


def test_sums_without_a_known_word_are_refused():
    with pytest.raises(InputError, match="row 6: it holds the sums"):
        read_lines(["o,a,r", *ROWS, "10,8,6"])
