"""`activation`, `layer_norm`, `critic_hidden` and `extractor`."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from examples.a2c import A2C
from lightning_rl import ALH, DQN, PPO, SAC, TD3, TDM, TSRL, InputError, load
from lightning_rl.algorithms.tdm import with_tangent
from lightning_rl.networks.encoders import Encoder
from lightning_rl.networks.mlp import ACTIVATIONS, MLP, Critics
from tests.algorithms.networks import KINDS, MIXED, VECTOR, Fusion, Normed, data_for, spaces_for
from tests.algorithms.parts import assert_near, built, floats
from tests.helpers import assert_same_weights, fit, run_cli, tiny
from tests.toy_envs import Sampled

WITHOUT_CRITIC = ("DQN", "BTR", "PQN", "CQL", "BC", "DAgger", "TDM", "VAE")
CRITICS = ("critic.", "critics.", "value.", "heads.values.")


def activations_in(network):
    return {type(each) for each in network.modules()} & set(ACTIVATIONS.values())


@pytest.mark.parametrize("name", KINDS)
def test_the_settings_shape_every_network_and_survive_saving(name):
    kind = KINDS[name]
    has_layer_norm = name not in ("FlashSAC", "XQC")  # which normalise by the batch
    settings = {"activation": "gelu"} | ({"layer_norm": True} if has_layer_norm else {})
    settings |= {} if name in WITHOUT_CRITIC else {"critic_hidden": [13]}
    settings |= {"extractor": Normed} if kind.has_policy else {}
    settings |= {"tdm_steps": 4, "tdm_warmup_steps": 1} if kind is TSRL else {}
    agent = fit(tiny(kind, **settings), data_for(kind), "run")
    for network in agent.modules():
        if isinstance(network, MLP):
            assert [type(layer) for layer in network][:3] == [nn.Linear, nn.LayerNorm, nn.GELU]
        if isinstance(network, Critics):
            assert network.norms[0].weight.std() > 0
    assert activations_in(agent) - {nn.Tanh} == {nn.GELU}  # tanh bounds an actor's output
    assert any(isinstance(each, nn.LayerNorm | nn.GroupNorm) for each in agent.modules()) == has_layer_norm
    assert any(isinstance(each, Normed) for each in agent.modules()) == kind.has_policy
    widened = [key for key, weight in agent.named_parameters() if 13 in weight.shape and weight.requires_grad]
    assert bool(widened) == (name not in WITHOUT_CRITIC)
    assert all(key.startswith(CRITICS) for key in widened)
    loaded = load("run/checkpoints/last.ckpt")
    assert loaded.settings == agent.settings
    assert_same_weights(loaded.state_dict(), agent.state_dict())
    if kind.has_policy:
        obs = VECTOR.sample()
        assert np.array_equal(loaded.policy(seed=0)(obs), agent.policy(seed=0)(obs))
        assert all(each.dtype.kind == "U" or np.isfinite(each).all() for each in loaded.policy().inspect(obs).values())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_stacked_critics_equal_separate_mlps(activation):
    critics = Critics(Encoder(2), 1, [5, 4], 2, activation, layer_norm=True)
    for parameter in critics.parameters():
        nn.init.normal_(parameter)
    obs, action = torch.randn(6, 2), torch.randn(6, 1)
    for index in range(2):
        mlp = MLP(3, [5, 4], 1, activation, layer_norm=True)
        for linear, weight, bias in zip(list(mlp)[::3], critics.weights, critics.biases, strict=True):
            linear.load_state_dict({"weight": weight[index].T, "bias": bias[index, 0]})
        for norm, stacked in zip(list(mlp)[1::3], critics.norms, strict=True):
            norm.load_state_dict({"weight": stacked.weight[index, 0], "bias": stacked.bias[index, 0]})
        torch.testing.assert_close(critics(obs, action)[index], mlp(torch.cat([obs, action], dim=-1))[:, 0])
    torch.testing.assert_close(critics.first(obs, action), critics(obs, action)[0])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_dynamics_models_tangents_and_their_gradients_are_right_for_any_layers(activation):
    torch.manual_seed(0)
    network = MLP(2, [4], 2, activation, layer_norm=True).double()
    nn.init.normal_(network[1].weight)
    point, tangent = (torch.randn(1, 2, dtype=torch.float64, requires_grad=True) for _ in range(2))
    slope = (network(point + 1e-6 * tangent) - network(point - 1e-6 * tangent)) / 2e-6
    torch.testing.assert_close(with_tangent(network, point, tangent)[1], slope, atol=1e-6, rtol=1e-5)
    assert torch.autograd.gradcheck(lambda *inputs: with_tangent(network, *inputs), (point, tangent))


def test_a_pretrained_model_keeps_its_own_shape():
    fit(tiny(TDM, activation="silu", warmup_steps=1), data_for(TDM), "tdm")
    fit(tiny(TSRL, tdm="tdm", activation="elu", extractor=Normed), data_for(TSRL), "run")
    agent = load("run")
    assert (activations_in(agent.dynamics), activations_in(agent.critics)) == ({nn.SiLU}, {nn.ELU})


def test_an_algorithms_own_activation_stands_until_another_is_asked_for():
    class Plain(A2C):
        def build(self):
            self.own, self.named = self.make_network(1), self.make_network(1, "sigmoid")

    assert activations_in(built(Plain)) == {nn.ReLU, nn.Sigmoid}
    assert activations_in(built(Plain, activation="mish")) == {nn.Mish}
    assert activations_in(built(PPO, activation=None)) == {nn.Tanh}
    assert activations_in(built(ALH).row_encoder) == {nn.Sigmoid}


def test_a_subclass_may_change_a_default():
    class Smooth(TD3):
        activation: str = "silu"

    assert activations_in(built(Smooth)) == {nn.SiLU, nn.Tanh}


class Spy(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.space = space

    def forward(self, obs):
        self.seen = obs
        return torch.zeros(obs["mask"].shape[0], 2, 3)


def test_an_extractor_gets_each_part_in_its_own_shape():
    parts = {
        "mask": spaces.MultiBinary(2),
        "frames": spaces.Box(0, 255, (2, 8, 9, 3), np.uint8),
        "pair": spaces.Tuple([spaces.Discrete(5000, start=-2), spaces.Box(0, 255, (8, 8), np.uint8)]),
        "dials": spaces.MultiDiscrete([[2, 2000], [4, 3]]),
        "grid": spaces.Box(0, 10, (2, 2)),
        "level": spaces.Box(-4, 4, ()),
    }
    space = spaces.Dict(list(parts.items()), seed=0)
    agent, obs = built(PPO, space, extractor=Spy, normalize_obs=True), space.sample()
    agent.policy().inspect(obs)
    [spy] = [each for each in agent.modules() if isinstance(each, Spy)]
    assert (spy.space, agent.features.size, list(spy.seen)) == (space, 6, list(parts))
    for key, expected in {
        "mask": obs["mask"],
        "frames": obs["frames"] / 255,
        "dials": obs["dials"],
        "grid": (obs["grid"] - 5) / 5,
        "level": obs["level"] / 4,
    }.items():
        assert_near(spy.seen[key], [expected])
        assert spy.seen[key].dtype == (torch.long if key == "dials" else torch.float32)
        assert spy.seen[key].is_contiguous()
    assert spy.seen["pair"][0].tolist() == [obs["pair"][0] + 2]
    assert_near(spy.seen["pair"][1], [obs["pair"][1] / 255])


def test_alhs_hypothesis_goes_around_the_extractor():
    agent = built(ALH, spaces.Discrete(3), extractor=nn.Embedding(3, 2), hypothesis_size=1)
    table = agent.actor[0].vector_network.network.weight
    assert_near(agent.actor[0](floats([0, 0, 1, 7])), [[*table[2].tolist(), 7]])


def mixed_env():
    return Sampled(MIXED, spaces.Box(-1, 2, (2,)))


def test_from_the_command_line_to_an_onnx_file():
    onnxruntime = pytest.importorskip("onnxruntime")
    model = ["--model", "SAC", "--model.hidden", "[8]", "--model.warmup_steps", 40, "--model.batch_size", 4]
    model += ["--model.activation", "mish", "--model.layer_norm", "true", "--model.critic_hidden", "[6, 6]"]
    model += ["--model.extractor", "{name: tests.algorithms.networks:Fusion, width: 3}", "--model.updates", 2]
    data = ["--data.env", f"{__name__}:mixed_env", "--data.eval_episodes", 1, "--data.steps", 50]
    for command in (
        ["fit", *model, *data, "--out", "first"],
        ["fit", "--resume", "first", "--data.steps", 100],
        ["fit", "--init_from", "first", *data, "--out", "run"],
        ["export", "--ckpt_path", "run", "--out", "policy.onnx"],
    ):
        outcome = run_cli(*command)
        assert outcome.status == 0, outcome.err
    agent = load("run")
    assert (agent.settings, agent.actor[0].size) == (load("first").settings, 6)
    batch = {key: np.stack([part.sample() for _ in range(3)]) for key, part in MIXED.items()}
    [action] = onnxruntime.InferenceSession("policy.onnx").run(None, {f"obs.{key}": batch[key] for key in batch})
    np.testing.assert_allclose(action, agent.policy()(batch), atol=1e-5)


def test_initial_weights_of_another_shape_are_pointed_out():
    fit(tiny(TD3, activation="gelu"), data_for(TD3, steps=10), "run")
    with pytest.warns(UserWarning, match="activation=gelu, but this agent has relu"):
        tiny(TD3, activation="relu").init_from("run").prepare(data_for(TD3))
    with pytest.raises(InputError, match="layer_norm"):
        tiny(TD3, activation="gelu", layer_norm=True).init_from("run").prepare(data_for(TD3))


class ReturnsDict(nn.Identity):
    def forward(self, obs):
        return {"features": obs}


class OwnCritics(SAC):
    def make_critics(self):
        return Critics(self.make_encoder(), self.actions.size, self.hidden, 2)


class OwnLayers(DQN):
    def make_q_network(self):
        return nn.Linear(3, 3)


@pytest.mark.parametrize(
    ("kind", "settings", "complaint"),
    [
        (PPO, {"activation": "swish"}, "activation cannot be 'swish'.*silu"),
        (SAC, {"activation": "GELU"}, "activation cannot be 'GELU'.*gelu"),
        (SAC, {"critic_hidden": [2**15] * 99}, "critic_hidden"),
        (SAC, {"extractor": Normed, "encoder": "mlp"}, "either encoder or extractor"),
        (SAC, {"extractor": "Fusion"}, "module:Class"),
        (SAC, {"extractor": "no_such_module:Net"}, "extractor no_such_module:Net cannot be imported"),
        (SAC, {"extractor": "math:pi"}, "not an nn.Module"),
        (SAC, {"extractor": Fusion}, "extractor fails on observations of Box"),
        (SAC, {"extractor": ReturnsDict}, "one tensor.*returned dict"),
        (SAC, {"extractor": Normed, "batch_size": 1}, "BatchNorm.*batch_size"),
        *((KINDS[name], {"critic_hidden": [4]}, "no option 'critic_hidden'") for name in WITHOUT_CRITIC),
        *((KINDS[name], {"extractor": Normed}, "no option 'extractor'") for name in ("TDM", "VAE")),
        (OwnCritics, {"critic_hidden": [4]}, "no network that follows the setting critic_hidden"),
        (OwnLayers, {"layer_norm": True}, "layer_norm"),
        (OwnLayers, {"activation": "elu"}, "activation"),
        (OwnLayers, {"extractor": Normed}, "extractor"),
    ],
)
def test_what_cannot_work_is_refused_by_name(kind, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        tiny(kind, **settings).prepare(data_for(kind))


def test_a_checkpoint_does_not_import_its_extractor():
    agent = built(PPO, *spaces_for(PPO), extractor=Normed)
    checkpoint = agent.provenance.snapshot()
    checkpoint["lightning_rl"]["settings"]["extractor"] = "not_imported:Normed"
    with pytest.raises(InputError, match="extractor is not_imported:Normed, which has not been imported"):
        PPO.from_checkpoint(checkpoint)
    assert_same_weights(PPO.from_checkpoint(checkpoint, extractor=Normed).state_dict(), agent.state_dict())
