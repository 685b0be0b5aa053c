"""The spans of an observation, and that no policy reads the privileged one."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import lightning_rl
from lightning_rl import MAPPO, MultiAgentData
from lightning_rl.spaces.kinds import Masked, Slot
from lightning_rl.spaces.layout import Layout
from tests.agents.envs import Roles
from tests.algorithms.parts import box, built, floats
from tests.helpers import fit, tiny

KINDS = [getattr(lightning_rl, name) for name in lightning_rl.ALGORITHMS]
# Those that take no images reconstruct their inputs, with networks of their own.
POLICIES = [kind for kind in KINDS if kind.has_policy and kind.takes_images]
CASES = [(kind, {}) for kind in POLICIES]
CASES += [(kind, {"recurrent": 4}) for kind in POLICIES if "recurrent" in kind.setting_types]


def test_spans_come_apart_as_they_were_joined():
    layout = Layout(privileged=1, own=2, mask=2)
    plain = layout.join([floats([2]), floats([3])], privileged=floats([9]), mask=floats([0, 1]))
    obs = layout.with_memory(plain, floats([7]), floats([8]))
    found = {span: layout.take(obs, span)[0].tolist() for span in ("memory", "privileged", "own", "mask", "shown")}
    assert found == {"memory": [7, 8], "privileged": [9], "own": [2, 3], "mask": [0, 1], "shown": [2, 3, 0, 1]}
    assert layout.allowed(obs).tolist() == [[False, True]]
    assert layout.join([floats([2, 3])], mask=floats([0, 1])).tolist() == [[0, 2, 3, 0, 1]]


@pytest.mark.parametrize(("kind", "settings"), CASES)
def test_actions_stay_the_same_with_nan_in_the_privileged_span(kind, settings):
    observed = spaces.Dict(camera=spaces.Box(0, 255, (8, 8), np.uint8), joints=box(2))
    observed = Slot(observed, "AB", numbered=True) if kind is MAPPO else observed
    observed, acted = (Masked(observed, 3), spaces.Discrete(3)) if kind.takes_masks else (observed, box(2))
    agent = built(type("Knowing", (kind,), {"privileged_size": lambda _: 2}), observed, acted, **settings).eval()
    vector = torch.tensor(agent.observations.placeholder()).expand(16, -1)
    inputs = vector, torch.randint(256, (16, 64), dtype=torch.uint8), torch.zeros(16, agent.memory_size), vector[:, 0]

    def decisions():
        torch.manual_seed(0)
        return [agent.decide(*inputs, mode) for mode in ("greedy", "explore")]

    with_zeros = decisions()
    agent.preprocessor.register_forward_pre_hook(lambda _, seen: (*seen, torch.full((16, 2), torch.nan)))
    assert agent.preprocessor.layout.take(agent.preprocessor(*inputs[:2]), "privileged").isnan().all()
    torch.testing.assert_close(decisions(), with_zeros, rtol=0, atol=0)


def test_mappo_takes_an_encoder_that_knows_of_no_privileged_span():
    class Own(MAPPO):
        def make_encoder(self):
            encoder = nn.Linear(self.preprocessor.size, 5)
            encoder.size = 5
            return encoder

    agent = fit(tiny(Own), MultiAgentData(Roles, steps=20, eval_episodes=1))
    assert agent.features.critic.size == 5 + agent.preprocessor.layout.privileged > 5
