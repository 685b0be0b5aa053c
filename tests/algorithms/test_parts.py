"""Features are parts that a class lists, and a setting applies whoever declares it."""

import copy
import inspect
import sys
from types import ModuleType
from typing import ClassVar

import pytest
import torch

from lightning_rl import ALH, DQN, PPO, SAC, TD3, TD7, EnvData, InputError, load
from lightning_rl.agent.parts.memory import Memory
from lightning_rl.agent.parts.part import Part
from lightning_rl.cli.parsing import describe_settings
from lightning_rl.utils.settings import NonNegative, Setting
from tests.algorithms.parts import built
from tests.helpers import assert_same_weights, fit, tiny


def pendulum():
    return EnvData("Pendulum-v1", steps=40, eval_episodes=0)


class Bonus(Part):
    switch = "bonus"
    conflicts: ClassVar[dict[str, str]] = {"recurrent": "the memory would read other rewards"}
    former_defaults: ClassVar[dict[str, float]] = {"bonus_scale": 3.0}

    bonus: NonNegative = 0.0
    """Added to each reward."""
    bonus_scale: NonNegative = 1.0
    """Multiplies the bonus."""

    def prepare(self, batch):
        return batch._replace(reward=batch.reward + self.agent.bonus * self.agent.bonus_scale)


class Generous(TD3):
    parts = (*TD3.parts, Bonus)


@pytest.mark.parametrize(("kind", "count"), [(PPO, 4), (SAC, 4), (TD3, 7), (ALH, 9)])
def test_features_are_not_ancestors(kind, count):
    assert sum(parent.__module__.startswith("lightning_rl.") for parent in kind.__mro__[1:]) == count


def test_a_parts_settings_are_the_agents():
    class Shifted(TD3):
        def update(self, batch, **flags):
            super().update(batch._replace(reward=batch.reward + 2), **flags)

    agent = fit(tiny(Generous, bonus=1, bonus_scale=2), pendulum(), "run")
    assert_same_weights(agent.state_dict(), fit(tiny(Shifted), pendulum()).state_dict())
    assert (load("run").part(Bonus).agent.bonus, agent.hparams.bonus_scale) == (1, 2)
    assert describe_settings(Generous)["bonus"] == "Added to each reward."
    assert Generous.earlier_settings()["bonus_scale"] == 3
    with pytest.raises(InputError, match="bonus cannot be -1"):
        Generous(bonus=-1)
    with pytest.raises(InputError, match="bonus cannot change"):
        agent.bonus = 0


def test_a_part_that_is_off_is_not_made_and_conflicts_with_nothing():
    assert built(Generous).active_parts == []
    assert built(Generous, recurrent=2).part(Bonus) is None
    with pytest.raises(InputError, match="bonus cannot be combined with recurrent: the memory would read other"):
        built(Generous, bonus=1, recurrent=2)


def test_a_subclass_keeps_its_parents_defaults_for_the_parts_that_it_lists_and_loses_the_others():
    more, fewer = (type("Variant", (TD7,), {"parts": parts}) for parts in ((*TD7.parts, Bonus), ()))
    assert (more().prioritized, more.earlier_settings()["priority_correction"]) == (0.4, 0)
    assert not {"prioritized", "recurrent"} & fewer.setting_types.keys()


def test_an_agent_with_memory_can_be_built_again_and_copied():
    agent = built(SAC, recurrent=2)
    size = agent.memory_size
    agent.build_for(agent.observations.space, agent.actions.space)
    twin = copy.deepcopy(agent)
    assert agent.memory_size == size
    assert twin.part(Memory).agent is twin
    assert twin.part(Memory).encoders[0] is twin.actor[0]


def test_a_users_copy_of_td7_trains_as_td7_does(monkeypatch):
    module = ModuleType("my_td7")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(inspect.getsource(inspect.getmodule(TD7)), vars(module))
    ours, theirs = (fit(tiny(kind), pendulum()) for kind in (TD7, module.TD7))
    assert theirs.progress.updates
    assert_same_weights(theirs.state_dict(), ours.state_dict())


def test_a_subclass_that_declares_and_reads_a_setting_gets_it():
    class Normed(DQN):
        layer_norm: bool = True

        def make_q_network(self):
            assert self.layer_norm
            return super().make_q_network()

    agent = tiny(Normed)
    agent.prepare(EnvData("CartPole-v1"))
    assert any(isinstance(each, torch.nn.LayerNorm) for each in agent.q.modules())


def test_only_building_pays_for_noting_reads(monkeypatch):
    agent = built(TD3, tau=0.5)
    monkeypatch.setattr(Setting, "__get__", lambda *_: pytest.fail("The descriptor ran."))
    assert (agent.tau, agent.hidden) == (0.5, vars(agent)["hidden"])
