"""A size is refused if it passes any limit that this process lives under."""

import psutil
import pytest

from lightning_rl import DQN, EnvData, InputError
from lightning_rl.utils import devices
from lightning_rl.utils.devices import require_memory
from tests.helpers import tiny

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces these limits")


@pytest.mark.parametrize(("kind", "used", "option"), [("RLIMIT_AS", "vms", "-v"), ("RLIMIT_DATA", "data", "-d")])
def test_replay_must_fit_in_what_ulimit_leaves(kind, used, option):
    process, kind = psutil.Process(), getattr(psutil, kind)
    before = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), used) + 10**9, before[1]))
    try:
        tiny(DQN, buffer_size=10**6).prepare(EnvData("CartPole-v1", 10**9))
        with pytest.raises(InputError, match=f"1.4 GB, but `ulimit {option}` leaves .* Lower buffer_size"):
            tiny(DQN, buffer_size=3 * 10**7).prepare(EnvData("CartPole-v1", 10**9))
    finally:
        process.rlimit(kind, before)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/memory.max": "200000000\n", "job/step/memory.max": "max\n"}),
        ("4:memory:/hidden/from/container", {"memory/memory.limit_in_bytes": "200000000\n"}),
    ],
)
def test_the_limit_of_a_container_or_job_counts(line, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": f"1:cpu:/\n{line}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(devices, "GROUPS", tmp_path)
    monkeypatch.setattr(devices, "OWN_GROUPS", tmp_path / "own")
    require_memory(2 * 10**8, "This", "")
    with pytest.raises(InputError, match=r"0\.3 GB, but this container or job has 0\.2 GB"):
        require_memory(3 * 10**8, "This", "")
