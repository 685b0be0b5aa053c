"""Real processes, stopped by real signals."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.faults.forked import Forked
from tests.helpers import ROOT, assert_same_run, run_cli

RUN = [
    *("fit", "--model", "DQN", "--model.hidden", "[8]", "--model.batch_size", "8", "--model.warmup_steps", "20"),
    *("--model.updates", "10", "--data.env", "CartPole-v1", "--data.num_envs", "2", "--data.steps", "8000"),
    *("--data.eval_every", "500", "--data.eval_episodes", "2", "--checkpoint_every", "100", "--best_by", "evaluation"),
    *("--trainer.accelerator", "cpu", "--model.compile", "true"),  # eager where there is no compiler
]
MOVED = "dossier déplacé"


def stop_further_on(number, folder, *arguments):
    def reached():
        text = table.read_text() if table.is_file() else ""
        return int(["0", *re.findall(r"^(\d+),", text[-200:], re.MULTILINE)][-1])

    table = Path(folder, "episodes.csv")
    step, command = reached() + 1000, Forked(*arguments)
    assert command.wait_until(lambda: reached() >= step), command.end().output
    command.send(number)
    return command.end()


def stop_three_ways():
    """In a process of its own, whose forks then need not import and compile anew."""
    assert run_cli(*RUN, "--out", "whole").status == 0
    status, output = stop_further_on(signal.SIGINT, "first", *RUN, "--out", "first")
    assert status == 130, output
    assert "fit --resume first" in output
    assert "Traceback" not in output
    assert json.loads(Path("first/summary.json").read_text())["status"] == "interrupted"
    shutil.move("first", MOVED)
    assert stop_further_on(signal.SIGKILL, MOVED, "fit", "--resume", MOVED).status == -signal.SIGKILL
    assert stop_further_on(signal.SIGTERM, MOVED, "fit", "--resume", MOVED).status == 143


@pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals, and a fork that is safe")
def test_a_compiled_run_that_is_stopped_three_ways_moved_and_resumed_equals_an_unbroken_one():
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", __name__], env=environment, check=True)
    assert run_cli("fit", "--resume", MOVED).status == 0
    assert_same_run("whole", MOVED)

    # The best checkpoint gives its logged score again, in another process than the one that measured it.
    summary = json.loads(Path(MOVED, "summary.json").read_text())
    tested = run_cli("test", "--ckpt_path", MOVED, "--episodes", 2, "--seed", summary["evaluation_seed"])
    assert f"mean return {summary['best']['score']:.2f} " in tested.out


if __name__ == "__main__":
    stop_three_ways()
