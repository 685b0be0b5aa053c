import pytest

from tests.simulators import imitations


@pytest.fixture
def imitated(monkeypatch):
    imitations.install(monkeypatch)
