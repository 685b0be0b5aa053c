import gc
import logging
import os
import sys
from functools import cache
from types import SimpleNamespace

import pytest
import torch
from lightning.fabric.utilities import registry
from tensorboard.summary.writer import event_file_writer

from lightning_rl.compiler import graphs
from lightning_rl.compiler.backends import interpreted_code

torch.set_num_threads(1)
gc.set_threshold(10_000)  # at Python's own, collecting takes a tenth of the time
# Event files are read in the order of their names, which end in a counter. Tests resume within one second, and as
# text 10 would come before 9.
event_file_writer._global_uid = event_file_writer.AtomicCounter(10**6)


def pytest_collection_finish():
    gc.freeze()  # what has been imported never dies


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("needs POSIX")


@pytest.fixture(autouse=True, scope="session")
def _own_record_of_runs(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True, scope="session")
def _without_needless_work():
    with pytest.MonkeyPatch.context() as patch:
        # Each Trainer searches all installed packages for callbacks.
        patch.setattr(registry, "entry_points", cache(registry.entry_points))
        # Each seeding prints pytest's deep stack, in case a GPU later fails to start.
        for backend in (torch.cuda, torch.xpu):
            patch.setattr(backend, "traceback", SimpleNamespace(format_stack=list))
        # Exporting and compiling write a slow trace if pytest listens.
        patch.setattr("torch._logging._internal.trace_log", logging.Logger("unheard"))
        yield


@pytest.fixture(autouse=True)
def _one_table_of_onnx_operators():
    """torch would build it for each export. Importing it is slow too, so this waits for a first export to do that."""
    module = sys.modules.get("torch.onnx._internal.exporter._registration")
    if module and not hasattr(build := module.ONNXRegistry.from_torchlib, "cache_info"):
        module.ONNXRegistry.from_torchlib = staticmethod(cache(build))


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


@pytest.fixture
def png_only(monkeypatch):
    """For tests that make a report in passing. Its PDF and SVG figures take over half of the time."""
    monkeypatch.setattr("lightning_rl.experiments.report.plots.FORMATS", {"png": {}})
