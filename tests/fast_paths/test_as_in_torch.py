"""Users' networks and optimisers train as they would in plain PyTorch."""

import copy
import random
import shutil
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from lightning import Callback
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import lightning_rl
from lightning_rl import BC, DQN, PPO, TD3, EnvData, InputError, OffPolicyAgent, Transitions
from tests.algorithms.parts import box, built
from tests.helpers import AtStep, assert_same_run, assert_same_weights, fit, tiny
from tests.test_contract import KINDS, break_move_and_resume, data_for

pytestmark = pytest.mark.filterwarnings("error::UserWarning:lightning_rl")
pole = partial(EnvData, "CartPole-v1", steps=100, eval_every=50, eval_episodes=1)
pendulum = partial(EnvData, "Pendulum-v1", steps=60, eval_episodes=0)
WIDTH = 4
LAYOUTS = {
    "plain": lambda: torch.randn(WIDTH, WIDTH),
    "transposed": lambda: torch.randn(WIDTH, WIDTH).t(),
    "with gaps": lambda: torch.randn(WIDTH, 2 * WIDTH)[:, ::2],
    "offset": lambda: torch.randn(WIDTH + 1, WIDTH)[1:],
    "double": lambda: torch.randn(WIDTH, WIDTH, dtype=torch.float64),
}


class Product(nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.weight = nn.Parameter(LAYOUTS[layout]().mul_(0.5))

    def forward(self, rows):
        return rows @ self.weight.float()


def channels_last():
    convolution = nn.Conv2d(2, 2, (3, 3), padding=1).to(memory_format=torch.channels_last)
    return nn.Sequential(nn.Unflatten(1, (2, 2, 1)), convolution, nn.Flatten())


def used_twice():
    layer = nn.Linear(WIDTH, WIDTH)
    return nn.Sequential(layer, nn.Tanh(), layer)


LAYERS = [
    *(partial(Product, layout) for layout in LAYOUTS),
    *(channels_last, used_twice, nn.Tanh, nn.GELU, nn.PReLU, partial(nn.Dropout, 0.2)),
    partial(nn.LayerNorm, WIDTH),
    lambda: nn.Sequential(nn.Tanh(), nn.BatchNorm1d(WIDTH), nn.Tanh()),
    lambda: nn.Linear(WIDTH, WIDTH).requires_grad_(False),
]


def compare_with_torch(layers, options, rows, *, compiled):
    """Five updates, against torch.optim on a copy with the same random numbers."""
    kind, limit = options.pop("kind"), options.pop("max_grad_norm")

    class Regression(OffPolicyAgent):
        def build(self):
            self.network = nn.Sequential(nn.Linear(WIDTH, WIDTH), *(make() for make in layers), nn.Linear(WIDTH, 1))
            groups = [{"params": self.network[:-1]}, {"params": self.network[-1], "lr": 0.003}]
            self.optimizer = getattr(self, kind.lower())(*groups, lr=0.01, max_grad_norm=limit, eps=1e-4, **options)

        def update(self, batch):
            self.minimize((self.network(batch.obs)[:, 0] - batch.reward).square().mean(), self.optimizer, name="error")

    agent = built(Regression, box(WIDTH), spaces.Discrete(2))
    network, at_start = copy.deepcopy(agent.network), copy.deepcopy(agent.network.state_dict())
    groups = [{"params": network[:-1].parameters()}, {"params": network[-1].parameters(), "lr": 0.003}]
    stock = getattr(torch.optim, kind)(groups, lr=0.01, eps=1e-4, **options)
    agent.updater.compile(compiled)
    for step in range(5):
        obs, reward = torch.randn(WIDTH, rows).T, torch.randn(rows)
        torch.manual_seed(step)
        agent.optimize(Transitions(obs, reward, reward, reward, obs))
        torch.manual_seed(step)
        stock.zero_grad()
        (network(obs)[:, 0] - reward).square().mean().backward()
        if limit:
            nn.utils.clip_grad_norm_(network.parameters(), limit)
        stock.step()
    assert agent.updater.graphs.failure is None
    assert not torch.equal(network[0].weight, at_start["0.weight"])
    torch.testing.assert_close(agent.network.state_dict(), network.state_dict(), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_drawn_networks_and_layouts_train_as_under_torch_optim(seed, compiled, interpreted):
    draw = random.Random(seed)
    options = {"kind": draw.choice(["Adam", "Adam", "RMSprop"]), "max_grad_norm": draw.choice([None, 0.1])}
    options |= {"weight_decay": draw.choice([0, 0.1]), "betas": (0.8, 0.99)} if options["kind"] == "Adam" else {}
    layers = [LAYERS[seed % len(LAYOUTS)], *draw.choices(LAYERS, k=3)]
    compare_with_torch(layers, options, draw.choice([8, 520]), compiled=compiled)


@pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")
def test_every_layout_and_dropout_through_inductor():
    layers = [*LAYERS[: len(LAYOUTS)], partial(nn.Dropout, 0.2), partial(nn.LayerNorm, WIDTH)]
    compare_with_torch(layers, {"kind": "Adam", "max_grad_norm": 0.1}, 8, compiled=True)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "Adam", "amsgrad": True},
        {"kind": "Adam", "maximize": True},
        {"kind": "Adam", "weight_decay": 0.5, "decoupled_weight_decay": True},
        {"kind": "RMSprop", "momentum": 0.9, "centered": True},
    ],
)
def test_every_option_of_an_optimiser_counts(options):
    compare_with_torch([LAYERS[1]], options | {"max_grad_norm": 0.1}, 8, compiled=False)


def clamp_data(module):
    for parameter in module.parameters():
        parameter.data = parameter.data.clamp(-0.05, 0.05)


def from_vector(module):
    vector_to_parameters(parameters_to_vector(module.parameters()).detach().clamp(-0.05, 0.05), module.parameters())


def clamp_in_place(module):
    for parameter in module.parameters():
        parameter.data.clamp_(-0.05, 0.05)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("place", ["update", "callback"])
@pytest.mark.parametrize("replace", [clamp_data, from_vector])
def test_weights_that_are_given_new_memory_count_everywhere(replace, place, compiled, interpreted):
    warnings.filterwarnings("ignore", r"The update runs eagerly, because (it assigns )?actor\.1\.0\.weight")

    def run(clamp):
        class Clamped(TD3):
            def update(self, batch, **flags):
                super().update(batch, **flags)
                if place == "update":
                    clamp(self.actor)

        class Clamp(Callback):
            def on_train_batch_end(self, trainer, agent, *_):
                clamp(agent.actor)

        callbacks = [Clamp()] if place == "callback" else []
        agent = tiny(Clamped, compile=compiled and clamp is replace)
        return fit(agent, pendulum(steps=90), callbacks=callbacks).state_dict()

    torch.testing.assert_close(run(replace), run(clamp_in_place), atol=1e-5, rtol=1e-4)


def test_a_policy_follows_whatever_is_done_to_its_agent():
    class Scaled(TD3):
        def act(self, obs, *, explore):
            return self.gains["action"] * self.scale * self.actor(obs)

    Scaled.scale, agent = 1.0, built(Scaled, box(3), box(1), hidden=[4])
    agent.gains, policy, obs = {"action": 1.0}, agent.policy(), np.ones(3, np.float32)
    last = agent.actor[1][-1]
    changes = [
        lambda: None,
        lambda: from_vector(agent.actor),
        lambda: setattr(last, "bias", nn.Parameter(torch.tensor([0.3]))),
        lambda: agent.actor[1].__setitem__(1, nn.Sigmoid()),
        lambda: setattr(agent.actor[1][0].weight, "data", torch.randn(3, 4).T),
        lambda: setattr(agent, "scale", 0.5),
        lambda: agent.gains.update(action=-1.0),
        lambda: last.register_forward_hook(lambda module, inputs, output: output + 0.1),
        lambda: setattr(agent, "actor", agent.make_actor()),
    ]
    seen = []
    for change in changes:
        change()
        seen.append(float(policy(obs)[0]))
        assert seen[-1] == pytest.approx(agent.act(torch.ones(1, 3), explore=False).item(), abs=1e-6)
        assert agent.acting.prepared["greedy", 1].traced is not None
    assert len(set(seen)) == len(changes)


class WithExtra(DQN):
    def build(self):
        super().build()
        self.extra = nn.Linear(2, 2)
        self.q.append(self.extra)
        self.target_q = type(self.target_q)(self.q)


def test_a_network_in_no_optimiser_is_named():
    with pytest.warns(UserWarning, match=r"Nothing trains q\.2\.weight"):
        fit(tiny(WithExtra), pole())


def test_a_network_that_only_a_replaced_optimiser_holds_is_named():
    class Forgetful(PPO):
        def build(self):
            super().build()
            self.optimizer = torch.optim.SGD(self.actor.parameters(), lr=0.1)

    with pytest.warns(UserWarning, match=r"Nothing trains critic\.0\.weight"):
        fit(tiny(Forgetful), pole())


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("how", ["in build", "by a callback", "thawed"])
def test_later_parameters_train_and_resume(how, compiled, interpreted, tmp_path):
    def add(agent):
        agent.optimizer.add_param_group({"params": agent.extra.parameters()})

    class Late(WithExtra):
        def build(self):
            super().build()
            self.at_start = self.extra.weight.detach().clone()
            if how == "in build":
                add(self)
            elif how == "thawed":
                self.extra.requires_grad_(False)
                self.optimizer = self.adam(self.q)

    steer = {"in build": bool, "by a callback": add, "thawed": lambda agent: agent.extra.requires_grad_()}[how]
    make = partial(tiny, Late, compile=compiled, lr={"start": 0.01, "end": 0.001})
    agent = fit(make(), pole(), tmp_path / "whole", callbacks=[AtStep(30, steer)])
    assert not torch.equal(agent.extra.weight, agent.at_start)
    assert agent.optimizer.param_groups[1]["lr"] == pytest.approx(0.001)
    fit(make(), pole(), tmp_path / "broken", callbacks=[AtStep(30, steer)], max_steps=6)
    fit(make(), pole(), tmp_path / "broken", ckpt_path=tmp_path / "broken/checkpoints/last.ckpt")
    assert_same_weights(
        *(lightning_rl.load(tmp_path / each / "checkpoints/last.ckpt").state_dict() for each in ("whole", "broken"))
    )


STOCK = ["AdamW", "SGD", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "ASGD", "Rprop", "Adafactor", "LBFGS"]


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_optimiser_steps_as_it_does_by_itself(name):
    make = partial(getattr(torch.optim, name), lr=0.01, **({"max_iter": 3} if name == "LBFGS" else {}))

    class Stock(OffPolicyAgent):
        def build(self):
            self.network = nn.Sequential(Product("plain" if name == "LBFGS" else "transposed"), nn.Linear(WIDTH, 1))
            self.optimizers_by_name = {"all": make(self.network.parameters())}

        def update(self, batch):
            self.minimize(lambda: self.network(batch.obs).square().mean(), self.optimizers_by_name["all"], name="size")

    agent, obs = built(Stock, box(WIDTH), spaces.Discrete(2)), torch.randn(8, WIDTH)
    network = copy.deepcopy(agent.network)
    stock = make(network.parameters())

    def closure():
        stock.zero_grad()
        (loss := network(obs).square().mean()).backward()
        return loss

    for _ in range(3):
        agent.optimize(Transitions(*[obs] * 5))
        stock.step(closure)
    assert_same_weights(agent.network.state_dict(), network.state_dict())


@pytest.mark.parametrize("how", ["attribute", "hook", "ours"])
def test_a_stock_optimiser_and_its_scheduler_resume_exactly(how, interpreted, tmp_path):
    warnings.filterwarnings("ignore", "The update runs eagerly, because it uses torch's own step of AdamW")

    class Stock(DQN):
        def build(self):
            super().build()
            if how != "hook":
                self.optimizer = self.adam(self.q, lr=0.01) if how == "ours" else torch.optim.AdamW(self.q.parameters())
                self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, step_size=4, gamma=0.5)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.q.parameters()) if how == "hook" else super().configure_optimizers()

        def learn_round(self, round):
            if how == "hook":
                self.optimizer = self.optimizers()
            super().learn_round(round)
            if how != "hook" and round.updates:
                self.scheduler.step()

    make = partial(tiny, Stock, compile=True)
    agent = fit(make(), pole(), tmp_path / "whole")
    assert_same_run(tmp_path / "whole", break_move_and_resume(make, pole, tmp_path / "broken", (4, 8)))
    assert float(agent.optimizer.param_groups[0]["lr"]) == pytest.approx(
        {"hook": 1e-3, "ours": 0.0025}.get(how, 2.5e-4)
    )


def test_mistakes_with_optimisers_are_named():
    class Mistaken(DQN):
        def update(self, batch):
            loss = self.q(batch.obs).mean()
            self.minimize(loss, self.choose(), name="q")

    agent = built(Mistaken, box(2), spaces.Discrete(2))
    batch = Transitions(*[torch.ones(3, 2)] * 5)
    with pytest.raises(InputError, match="Did you mean lr"):
        agent.adam(agent.q, lr="lrr")
    agent.choose = lambda: torch.optim.SGD(agent.q.parameters(), lr=0.1)
    with pytest.warns(UserWarning, match="SGD of loss/q is not saved"):
        agent.optimize(batch)
    agent.choose = lambda: agent.adam(nn.Linear(1, 1))
    with pytest.warns(UserWarning, match="loss/q depends on none"):
        agent.optimize(batch)


def test_acting_may_use_a_number_type_that_numpy_lacks():
    class Rough(TD3):
        def act(self, obs, *, explore):
            return super().act(obs, explore=explore).bfloat16()

    action = fit(tiny(Rough), pendulum(eval_episodes=1, max_episode_steps=5)).policy()(np.ones(3, np.float32))
    assert action.dtype == np.float32
    assert abs(action[0]) <= 2


@pytest.mark.parametrize("name", KINDS)
def test_a_fast_dev_run_reaches_every_optimiser(name):
    kind = KINDS[name]
    late = {"warmup_steps": 5000, "update_every": 1, "updates": 1, "tdm_steps": 5000}
    agent = tiny(kind, **{name: value for name, value in late.items() if name in kind.setting_types})
    fit(agent, data_for(kind, "stack" if name == "VAE" else "vector", kind.action_spaces[0]), fast_dev_run=True)
    assert agent.optimizer_set.stepped == set(agent.optimizer_set.members) != set()


@pytest.mark.parametrize("kind", [DQN, TD3, BC])
def test_a_fast_dev_run_shows_an_update_that_raises(kind):
    class Broken(kind):
        def update(self, batch, **flags):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fit(Broken(), data_for(kind, "vector", kind.action_spaces[0]), fast_dev_run=True)
