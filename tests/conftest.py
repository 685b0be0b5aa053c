import os
import sys

import pytest
import torch
from tensorboard.summary.writer import event_file_writer

from lightning_rl.compiler import graphs
from tests.helpers import interpreted_code

torch.set_num_threads(1)
# Event files are read in the order of their names, which end in a counter. Tests resume within one second, and as
# text 10 would come before 9.
event_file_writer._global_uid = event_file_writer.AtomicCounter(10**6)


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("needs POSIX")


@pytest.fixture(autouse=True, scope="session")
def _own_record_of_runs(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    """Whatever a test writes by a relative path lands in its own folder, and its seed stays with it."""
    monkeypatch.chdir(tmp_path)
    yield
    os.environ.pop("PL_GLOBAL_SEED", None)


@pytest.fixture
def interpreted(monkeypatch):
    """The whole compiled path but for Inductor, which takes half a minute: the rewritten graph runs as it is."""
    monkeypatch.setenv("CXX", sys.executable)
    monkeypatch.setattr(graphs, "native_code", interpreted_code)
