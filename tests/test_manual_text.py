"""What the manual copies from the repository stays equal to its source."""

from benchmarks.offline import cell
from tests.helpers import ROOT


def test_the_pasted_algorithm_is_the_example_file():
    source = (ROOT / "examples/a2c.py").read_text()
    assert f"```py\n{source}```" in (ROOT / "docs/own-algorithm.md").read_text()


def test_the_offline_table_has_the_sample_deviation_that_its_page_names():
    assert (cell([1.0, 2.0, 3.0]), cell([2.0])) == ("2.0 ± 1.0", "2.0")
