"""On a real Ray, which `--ray local` starts for each command."""

import inspect
import ipaddress
import pkgutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest

from lightning_rl import InputError
from lightning_rl.experiments.trials.trial import MethodConfig, PlannedTrial
from tests.experiments.helpers import crawling, have_ended, summary, wait_for, write_config
from tests.helpers import ROOT, assert_same_run, run_cli

ray = pytest.importorskip("ray")
ray_cluster = pytest.importorskip("lightning_rl.experiments.runners.ray_cluster")
internals = pytest.importorskip("lightning_rl.experiments.runners.ray_internals")


@pytest.fixture(autouse=True)
def _workers_find_the_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_rays_private_names_are_where_we_expect_them():
    advice = f"Ray {ray.__version__} has moved it. Mend experiments/runners/ray_internals.py"
    for name in (internals.CLUSTER_SWITCH, internals.API_SERVER):
        owner, _, attribute = name.rpartition(".")
        assert hasattr(pkgutil.resolve_name(owner), attribute), f"{name}: {advice}"
    constants = pkgutil.resolve_name(internals.CLUSTER_SWITCH.rpartition(".")[0])
    for name, reader in ((internals.CLUSTER_VARIABLE, constants), (internals.ADDRESS_OPTION, ray.init)):
        assert f'"{name}"' in inspect.getsource(reader), f"{name}: {advice}"
    assert internals.never_started(ray.exceptions.ActorDiedError()) is False
    assert internals.never_started(ray.exceptions.RayActorError(actor_init_failed=True)), advice


def test_only_a_trial_that_asks_for_a_gpu_reserves_one(monkeypatch):
    monkeypatch.setattr(ray_cluster, "ray", cluster := mock.Mock())
    runner = ray_cluster.RayRunner(print, jobs=2)

    def start(accelerator):
        method = MethodConfig([], {"trainer": {"accelerator": accelerator}}, {})
        runner.start(PlannedTrial("seed_0", method, 0, Path()))
        return cluster.remote.call_args.kwargs["num_gpus"]

    cluster.cluster_resources.return_value = {"CPU": 2, "GPU": 1}
    assert [start(each) for each in ("auto", "gpu", "cpu", "cuda")] == [0, 1, 0, 1]
    runner.idle.append(("a worker without one", 0))
    start("gpu")
    cluster.kill.assert_called_once_with("a worker without one")
    cluster.cluster_resources.return_value = {"CPU": 2}
    with pytest.raises(InputError, match="the Ray cluster has none"):
        start("gpu")


@pytest.mark.posix
def test_a_killed_workers_trial_resumes_exactly_on_a_ray_that_stays_on_loopback(alone):
    earlier = set(psutil.Process().children(recursive=True))

    def kill_worker():
        try:
            [trial] = crawling(1)
            wait_for(Path("out/seed_1/checkpoints/last.ckpt").exists)
            family = set(psutil.Process().children(recursive=True)) - earlier
            sockets = [each for process in family for each in process.net_connections()]
            commands = [" ".join(process.cmdline()) for process in family]
            assert not any(Path.cwd() in Path(file.path).parents for file in trial.open_files())
            [log] = {Path(file.path) for file in trial.open_files() if file.path.endswith("output.log")}
            trial.parent().parent().kill()
            wait_for(lambda: have_ended([trial]))
            return family, sockets, commands, log.parent
        finally:
            Path("slow").unlink()

    Path("slow").touch()
    with ThreadPoolExecutor() as threads:
        killed = threads.submit(kill_worker)
        outcome = run_cli("trials", "-c", write_config(), "--seeds", 1, 0, "--jobs", 1, "--ray=local", "--out=out")
    family, sockets, commands, scratch = killed.result()
    assert outcome.status == 0, outcome.err
    assert [path.name for path in Path().glob("gpus_*")] == ["gpus_-1"]
    assert outcome.err.count("seed_1 lost its worker") == 1
    assert "Resuming at step" in Path("out/seed_1/output.log").read_text()
    assert_same_run("out/seed_1", alone)
    assert [row["rank"] for row in summary("out")["trials"]] == [1, 2]
    wait_for(lambda: have_ended(family))
    assert not scratch.exists()

    addresses = {ipaddress.ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end}
    assert {str(getattr(address, "ipv4_mapped", None) or address) for address in addresses} == {"127.0.0.1"}
    assert not any("dashboard.py" in command for command in commands)


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        outcome = run_cli("trials", "-c", write_config(), "--ray", address, "--out", "out")
    assert outcome.status == 2
    assert f"Cannot use the Ray cluster {address}" in outcome.err
