import pytest

from tests.experiments.helpers import write_config
from tests.helpers import run_cli


@pytest.fixture(autouse=True)
def _quick_reports(png_only):
    """Trials and searches end with a report, whose formats are tested in tests/report."""


@pytest.fixture(scope="session")
def alone(tmp_path_factory):
    """What plain `fit` makes of the small config with the seed 1."""
    folder = tmp_path_factory.mktemp("alone")
    config = write_config(folder / "small.yaml")
    assert run_cli("fit", "--config", config, "--seed_everything", 1, "--out", folder / "run").status == 0
    return folder / "run"
