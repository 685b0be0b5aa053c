"""The manual lists each algorithm's methods to override. They exist, and overriding them takes effect."""

import inspect
import re

import pytest
import torch
from torch import nn

from lightning_rl import BTR, DAC, DQN, PPO, SAC, TD3, TD7, FlashSAC, InputError, OptionCritic, Transitions
from lightning_rl.networks.target import Target
from tests.algorithms.networks import KINDS, Normed, data_for, spaces_for
from tests.algorithms.parts import built
from tests.helpers import ROOT, TINY, assert_same_weights, fit, tiny

SECTION = (ROOT / "docs/own-algorithm.md").read_text(encoding="utf-8").split("### Methods to override")[1]
TABLE = {
    name: cells
    for names, *cells in re.findall(r"^\| (.+?) \| (.+?) \| ?(.*?) ?\|$", SECTION, re.MULTILINE)
    for name in names.split(", ")
}
QUICK = TINY | {"warmup_steps": 5, "rollout_steps": 15, "batch_size": 15, "hypothesis_every": 2, "filter_prob": 1.0}
QUICK |= {"tdm_steps": 2, "tdm_warmup_steps": 1}


def listed(name):
    methods, batch = TABLE[name]
    parent = listed(KINDS[name].__bases__[-1].__name__)[0] if methods.startswith("Its parent's") else {}
    usual = () if batch.startswith("`") else Transitions._fields
    return parent | dict(re.findall(r"`(\w+)\((.*?)\)`", methods)), (*usual, *re.findall(r"`(\w+)`", batch))


def trained(kind, **overrides):
    settings = {name: value for name, value in QUICK.items() if name in kind.setting_types}
    settings |= {"encoder": Normed} if "make_encoder" in overrides else {}
    return fit(type("Variant", (kind,), overrides)(**settings), data_for(kind, steps=30), limit_val_batches=0)


def otherwise(original):
    """The method, with another result."""

    def method(self, *args, **kwargs):
        if original.__name__ == "take_step":
            return False
        result = original(self, *args, **kwargs)
        if result.is_floating_point():
            return -result
        return ~result if result.dtype == torch.bool else (result + 1) % self.options

    return method


@pytest.mark.parametrize("name", KINDS)
def test_every_network_has_a_factory_that_optimisers_and_targets_follow(name):
    kind, made, batches = KINDS[name], {}, []
    methods, fields = listed(name)
    for method, arguments in methods.items():
        taken = list(inspect.signature(getattr(kind, method)).parameters)[1:]
        assert ", ".join(each for each in taken if each != "privileged") == arguments  # no algorithm passes that

    def noting(method):
        def make(self, *args):
            network = getattr(kind, method)(self, *args)
            made[method] = [(each, each.detach().clone()) for each in network.parameters()]
            return network

        return make

    def update(self, batch, **flags):
        batches.append(batch)
        kind.update(self, batch, **flags)

    factories = {method: noting(method) for method in methods if method.startswith("make_")}
    agent = trained(kind, update=update, **factories)
    assert {batch._fields for batch in batches} == {fields}
    assert made.keys() == factories.keys()
    for method, weights in made.items():
        assert any(not torch.equal(now, before) for now, before in weights), method
    from_factories, own = {each for weights in made.values() for each, _ in weights}, set(agent.parameters())
    optimised = [each for one in agent.configure_optimizers() for group in one.param_groups for each in group["params"]]
    assert len(optimised) == len(set(optimised))
    assert from_factories | set(optimised) <= own
    sources = [each.source for each in agent.modules() if isinstance(each, Target)]
    copies = [getattr(agent, "fixed_embeddings", None)]  # TD7's, of its live ones
    assert all(set(source.parameters()) <= from_factories for source in sources if source not in copies)
    if name != "VAE":  # whose linear layers to and from the latent follow from the other two networks
        layers = [each for each in agent.modules() if isinstance(each, nn.Linear) and each.weight.requires_grad]
        assert {each.weight for each in layers} <= from_factories


@pytest.mark.parametrize("name", KINDS)
def test_overriding_any_other_listed_method_changes_what_is_learned(name):
    kind = KINDS[name]
    usual = trained(kind).state_dict()
    for method in (each for each in listed(name)[0] if not each.startswith("make_")):
        weights = trained(kind, **{method: otherwise(getattr(kind, method))}).state_dict()
        assert any(not torch.equal(weights[key], usual[key]) for key in usual), method


def test_dac_learns_the_preferences_that_it_acts_on():
    class Stubborn(DAC):
        def option_preferences(self, features):
            return torch.tensor([0.0, 30, 0, 0]).expand(len(features), -1)

    agent = built(Stubborn)
    features, _, logits = agent.heads(torch.randn(3, 2))
    assert agent.high_policy(features, logits, torch.zeros(3, 2)).exp()[:, 1].min() > 0.999


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        (DQN, "actor_loss"),
        (DQN, "make_critic"),
        (TD3, "make_critic"),
        (SAC, "next_action"),
        (PPO, "make_critics"),
        (PPO, "value_loss"),
        (TD7, "next_action"),
        (FlashSAC, "td_target"),
        (BTR, "td_target"),
        (BTR, "td_loss"),
        (DAC, "act"),
        (OptionCritic, "advantages"),
    ],
)
def test_an_override_that_nothing_calls_is_named(kind, method):
    with pytest.warns(UserWarning, match=f"Variant defines {method}, which {kind.__name__} never calls"):
        type("Variant", (kind,), {method: lambda self: None})(hidden=[4]).prepare(data_for(kind))


@pytest.mark.filterwarnings("error:.*never calls")
def test_a_variant_with_its_own_update_may_call_a_method_of_such_a_name():
    class Variant(PPO):
        def value_loss(self, features):
            return self.value(features).abs().mean()

        def update(self, batch, **flags):
            self.minimize(self.value_loss(self.features(batch.obs)), self.optimizer, name="value")

    assert trained(Variant).progress.updates


def test_a_variant_cannot_keep_an_attribute_of_its_own_under_a_settings_name():
    class Variant(DQN):
        def build(self):
            self.layer_norm = nn.LayerNorm(2)

    with pytest.raises(InputError, match="layer_norm cannot be LayerNorm"):
        built(Variant, *spaces_for(DQN))


def test_a_variant_may_have_an_origin_and_an_observation_limit_of_its_own():
    class Variant(PPO):
        obs_clip: float = 0.5

        def build(self):
            super().build()
            self.register_buffer("origin", torch.ones(2))

        def critic_loss(self, batch, features):
            return super().critic_loss(batch, (features - self.origin[0]).clamp(-self.obs_clip, self.obs_clip))

    agent = Variant.from_checkpoint(fit(tiny(Variant), data_for(PPO, steps=10)).provenance.snapshot())
    assert agent.origin.tolist() == [1, 1]
    assert agent.preprocessor.normalizer(agent.preprocessor.normalizer.center + 1e3).tolist() == [0.5] * 3


def test_ppo_hands_its_losses_the_advantages_that_the_value_targets_were_made_from():
    errors = []

    class Variant(PPO):
        def critic_loss(self, batch, features):
            errors.append((batch.value_target - batch.advantage - self.value(features)).abs().max().item())
            return super().critic_loss(batch, features)

    fit(tiny(Variant), data_for(PPO, steps=10))
    assert errors[0] < 1e-5


def test_ppo_standardises_advantages_for_a_variant_with_its_own_learn():
    class Variant(PPO):
        def learn(self, rollout):
            for batch in self.minibatches(self.samples(rollout)):
                self.optimize(batch)

    own, usual = (fit(each, data_for(PPO, steps=20)) for each in (tiny(Variant), tiny(PPO, advantage_memory=0)))
    assert_same_weights(own.state_dict(), usual.state_dict())
