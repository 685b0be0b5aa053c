"""A column from `info` holds each step's own value, however the envs are stepped."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv

from lightning_rl import TD3, EnvData
from lightning_rl.data.columns import ColumnSpec, FromInfo
from lightning_rl.utils.errors import RunError
from tests.batched.envs import MODES, Numbered
from tests.helpers import fit, tiny


class Worn(Numbered):
    """Reports its count of steps, but not at the second."""

    def __init__(self, number=2):
        super().__init__(number)

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"wear": -1.0}

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {} if self.count == 2 else {"wear": float(self.count)}


def batch_of(num_envs, mode):
    return SyncVectorEnv([partial(Worn, number) for number in range(num_envs)], autoreset_mode=mode)


def trained(source, mode=None):
    class Wearing(TD3):
        def make_columns(self, data):
            return [*super().make_columns(data), ColumnSpec("wear", source)]

    env, options = (batch_of, {"vectorized": True, "env_kwargs": {"mode": mode.value}}) if mode else (Worn, {})
    data = EnvData(env, 36, num_envs=4, eval_episodes=0, **options)
    return fit(tiny(Wearing, warmup_steps=100), data)


@pytest.mark.parametrize("mode", [None, *MODES])
def test_each_row_holds_the_value_of_its_own_step(mode):
    agent = trained(FromInfo("wear", missing=0), mode)
    rows = agent.run.stream.buffer.gather(np.arange(36))
    count = rows.next_vector[:, 1]
    assert torch.equal(rows.wear, count * (count != 2))


def test_a_step_that_lacks_the_key_stops_the_run():
    with pytest.raises(RunError, match=r"no finite info\['wear'\] at step 5\."):
        trained(FromInfo("wear"))
