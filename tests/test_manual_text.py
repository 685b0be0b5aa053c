"""What the manual copies from the repository stays equal to its source."""

import pytest

from benchmarks.offline import cell, lead
from tests.helpers import ROOT


@pytest.mark.parametrize(("example", "page"), [("a2c", "own-algorithm"), ("plant", "own-env")])
def test_pasted_code_is_the_example_file(example, page):
    source = (ROOT / f"examples/{example}.py").read_text()
    assert f"```py\n{source}```" in (ROOT / f"docs/{page}.md").read_text()


def test_the_offline_table_has_the_sample_deviation_that_its_page_names():
    assert (cell([1.0, 2.0, 3.0]), cell([2.0])) == ("2.0 ± 1.0", "2.0")


def test_the_offline_tables_lead_has_welchs_interval():
    assert lead([4.0, 5.0, 6.0], [1.0, 2.0, 3.0]) == "+3.0 (+0.7 to +5.3)"  # 2.776 · √(2/3) either side
