"""The path that a GPU takes, on an imitated device. tests/test_gpu.py has the real one."""

import json
import os
import subprocess
import sys

from tests.helpers import ROOT


def test_on_a_device_training_resumes_exactly_and_only_the_end_of_a_cycle_reads_from_it():
    """They take the modes DISABLED, SAME_STEP and NEXT_STEP. The last must read to count its real steps."""
    command = [sys.executable, "-m", "tests.batched.imitated_device", "PPO", "TD3", "DQN"]
    ran = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-3000:]
    reads = json.loads(ran.stdout.splitlines()[-1])
    for short, long in (reads["PPO"], reads["TD3"], reads["simulator"]):
        assert (short["rounds"], short["host"]) == (0, False)
        assert short["finishing"] > 0 and long == short
    assert all(reads["captured"])
    short, long = reads["DQN"]
    assert short["host"] and 0 < short["rounds"] < long["rounds"]
