from contextlib import contextmanager

import pytest

from lightning_rl.experiments.assess import evidence, members, support


@contextmanager
def small_fits():
    """These logs have one or two columns, which far smaller networks learn."""
    with pytest.MonkeyPatch.context() as patch:
        for module, widths, updates in ((evidence, (8, 16), 50), (support, (4,), 100)):
            patch.setattr(module, "WIDTHS", widths)
            patch.setattr(module, "UPDATES", updates)
        patch.setattr(members, "BATCH", 32)
        yield


@pytest.fixture(autouse=True, scope="package")
def _small_fits():
    with small_fits():
        yield
