"""PPO's `adaptive_kl` and `symmetry`."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lightning_rl import MAPPO, PPO, EnvData, InputError, MultiAgentData, load
from lightning_rl.agent.parts.adaptive_rate import AdaptiveRate
from lightning_rl.model.optimizers import FACTOR
from lightning_rl.spaces.actions import actions_of
from lightning_rl.spaces.kinds import Masked
from lightning_rl.spaces.mirror import Mirror
from lightning_rl.spaces.observations import Observations
from tests.agents.envs import Crowd
from tests.helpers import assert_same_weights, fit, run_cli, tiny
from tests.masks.envs import gated_batch
from tests.toy_envs import Sampled

VECTOR = spaces.Box(-9, 9, (3,))


def negated(obs, action):
    return -obs, -action


def unchanged(obs, action):
    return obs, action


def vectors(steps=40):
    return EnvData(partial(Sampled, VECTOR, spaces.Box(-2, 2, (1,))), steps, num_envs=2, eval_episodes=0)


def factor_of(agent):
    return agent.optimizer.param_groups[0][FACTOR]


def mirror_of(function, observed, acted):
    return Mirror(function, Observations(observed), actions_of(acted))


def test_the_rate_follows_rsl_rls_rule():
    agent = tiny(PPO, lr=1e-3, adaptive_kl=0.01)
    agent.prepare(vectors())

    def rate_after(*kls):
        factor = torch.ones(())
        for kl in kls:
            agent.part(AdaptiveRate).follow(torch.tensor(kl), factor)
        return 1e-3 * float(factor)

    rates = [rate_after(kl) for kl in (0.0, 1e-8, 0.004, 0.006, 0.019, 0.021)]
    assert rates == pytest.approx([1e-3, 1e-3, 1.5e-3, 1e-3, 1e-3, 1e-3 / 1.5])
    assert [rate_after(*[kl] * 20) for kl in (0.001, 1.0)] == pytest.approx([1e-2, 1e-5])


class Untracked(PPO):
    def actor_loss(self, batch, features):
        return -(self.distribution(features).log_prob(batch.action) * batch.advantage).mean()


@pytest.mark.parametrize("kind", [PPO, Untracked])
def test_each_step_takes_the_rate_that_its_own_kl_has_set(kind):
    """Two updates, with a KL of 0 and then one that is too low."""
    settings = {"lr": 1e-3, "batch_size": 20, "rollout_steps": 10, "passes": 2}
    adaptive, by_hand = tiny(kind, adaptive_kl=10, **settings), tiny(kind, **settings)
    optimize = by_hand.optimize

    def then_faster(batch, **flags):
        optimize(batch, **flags)
        by_hand.optimizer.param_groups[0]["lr"] = 1.5e-3

    by_hand.optimize = then_faster
    torch.testing.assert_close(*(fit(agent, vectors(20)).state_dict() for agent in (adaptive, by_hand)))
    assert factor_of(adaptive) == 1.5
    assert factor_of(fit(adaptive, vectors(20))) == 1.5  # a new run starts from `lr` again


@pytest.mark.usefixtures("interpreted")
def test_both_compile_and_resume_with_masks_memory_and_a_schedule(tmp_path):
    def run(steps, folder=None, compile=True, **options):
        agent = tiny(
            PPO,
            lr={"start": 1e-3, "end": 1e-4, "steps": 60},
            adaptive_kl=0.01,
            symmetry=lambda obs, action: (obs[:, ::-1], 7 - action),
            recurrent=2,
            recurrent_steps=2,
            rollout_steps=8,
            compile=compile,
        )
        data = EnvData(gated_batch, steps, num_envs=2, vectorized=True, eval_episodes=0)
        return fit(agent, data, folder, **options)

    whole, eager = run(32), run(32, compile=False)
    assert whole.updater.graphs.state() == eager.updater.graphs.state()  # no fall back to eager
    assert factor_of(whole) == factor_of(eager) > 1
    torch.testing.assert_close(whole.state_dict(), eager.state_dict(), atol=1e-4, rtol=1e-3)
    run(16, tmp_path)
    assert_same_weights(
        run(32, tmp_path, ckpt_path=tmp_path / "checkpoints/last.ckpt").state_dict(), whole.state_dict()
    )


def test_a_mirror_that_changes_nothing_learns_as_none_does():
    """So the mirrored memory is carried from one rollout to the next just as the policy's own is."""
    agents = (
        tiny(PPO, recurrent=3, recurrent_steps=4, recurrent_reward=True, symmetry=each) for each in (unchanged, None)
    )
    torch.testing.assert_close(*(fit(agent, vectors(60)).state_dict() for agent in agents), atol=1e-5, rtol=1e-4)


def test_the_mirrored_memory_is_that_of_the_mirrored_episode():
    agent, seen = tiny(PPO, recurrent=3, symmetry=negated, lr=0, normalize_obs=False), []
    learn_round = agent.learn_round
    agent.learn_round = lambda round: seen.append(round.blocks[0]) or learn_round(round)
    fit(agent, vectors())
    memory = torch.zeros(2, agent.memory_size)
    for rows in seen:
        for time in range(10):
            torch.testing.assert_close(rows.mirrored_memory[time], memory)
            with torch.no_grad():
                memory = agent.decide(-rows.vector[time], rows.pixels[time], memory, torch.zeros(2), "greedy")[2]
            memory[:, -2:-1] = -rows.action[time]
            torch.testing.assert_close(rows.mirrored_next_memory[time], memory)
            memory *= ~rows.end[time, :, None]


def test_a_policy_learns_the_side_that_it_never_sees():
    class OneSided(Sampled):
        def step(self, action):
            return self.draw(), float(action), True, False, {}

    data = EnvData(partial(OneSided, spaces.Box(1, 2, (1,)), spaces.Discrete(2)), 200, eval_episodes=0)
    mirror = lambda obs, action: (-obs, 1 - action)  # noqa: E731
    policy = fit(tiny(PPO, symmetry=mirror, lr=0.01, normalize_obs=False), data).policy()
    chances = policy.inspect(np.array([[1.5], [-1.5]], np.float32))["action_probabilities"]
    assert chances[0, 1] > 0.8 and chances[1, 0] > 0.8


def test_the_function_works_in_the_envs_form_and_units():
    image, clock = spaces.Box(0, 255, (8, 9, 3), np.uint8), spaces.Box(0, 2e9, (1,), np.float64)
    observed = spaces.Dict(camera=image, clock=clock, lane=spaces.Discrete(3, start=-1))
    acted = spaces.Dict(push=spaces.Box(10, 30, (1,)), side=spaces.Discrete(2, start=5))

    def flipped(obs, action):
        assert obs["clock"].min() >= 1.7e9 and obs["lane"].dtype == np.int64
        obs["lane"] *= -1
        obs |= {"camera": obs["camera"][:, :, ::-1], "clock": obs["clock"] + 1}
        return obs, {"push": 40 - action["push"], "side": 11 - action["side"]}

    mirror = mirror_of(flipped, observed, acted)
    mirror.observations.read_as([1.7e9], [])
    obs = {"camera": np.stack([image.sample(), image.sample()]), "clock": [[1.7e9], [1.7e9 + 3]], "lane": [-1, 0]}
    vector, pixels = map(torch.tensor, mirror.observations.pack(obs)[:2])
    found = mirror((vector, pixels, torch.tensor([[0, 1.5], [1, -0.25]])), None)
    assert vector.tolist() == [[0, -1], [3, 0]]
    assert found[0].tolist() == [[1, 1], [4, 0]]
    assert np.array_equal(found[1], mirror.observations.pack(obs | {"camera": obs["camera"][:, :, ::-1]})[1])
    assert found[2].tolist() == [[1, -1.5], [0, 0.25]]


def one_step_at_a_time(obs, action):
    obs[1] *= -1
    return obs, -action


@pytest.mark.parametrize(
    "function",
    [
        lambda obs, action: (np.stack([obs[:, 0], -obs[:, 1], obs[:, 2]], axis=1).astype(float), -action),
        lambda obs, action: (obs * obs.new_tensor([1, -1, 1]), -action),
        one_step_at_a_time,
    ],
)
@pytest.mark.parametrize("place", [None, torch.device("cpu")])
def test_the_function_may_take_either_library_or_single_steps(function, place):
    vector, action = torch.arange(30.0).view(10, 3), torch.rand(10, 1)
    found = mirror_of(function, VECTOR, spaces.Box(-2, 2, (1,)))((vector, vector[:, :0].byte(), action), place)
    assert torch.equal(found[0], vector * torch.tensor([1, -1, 1]))
    torch.testing.assert_close(found[2], -action)


def test_the_mask_follows_choices_that_change_places():
    def swapped(obs, action):
        return obs, np.stack([action[:, 2], (action[:, 1] + 1) % 3, 1 - action[:, 0]], axis=1)

    mirror = mirror_of(swapped, Masked(VECTOR, 7), spaces.MultiDiscrete([2, 3, 2]))
    vector = torch.tensor([[0.0, 0, 0, 1, 0, 0, 0, 1, 1, 1]])
    found = mirror((vector, vector[:, :0].byte(), torch.tensor([[0, 2, 1]])), None)
    assert found[0][0, 3:].tolist() == [1, 1, 1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda obs, action: obs, "not the pair"),
        (lambda obs, action: (obs[..., :2], action), r"the shape \(7, 2\)"),
        (lambda obs, action: (obs, action + 2), "not in Discrete"),
        (lambda obs, action: (obs * np.nan, action), "not finite"),
        (lambda obs, action: (obs, action * 0), "a mirror image of its own"),
        (lambda obs: obs, "TypeError"),
    ],
)
def test_a_faulty_function_is_named(function, complaint):
    vector = torch.rand(9, 5)
    with pytest.raises(InputError, match=f"symmetry failed.*{complaint}"):
        mirror_of(function, Masked(VECTOR, 2), spaces.Discrete(2))(
            (vector, vector[:, :0].byte(), torch.ones(9).long()), None
        )


def test_several_agents_are_mirrored_unless_a_critic_reads_their_state():
    data = MultiAgentData(Crowd, 20, eval_episodes=0)
    agents = [fit(tiny(PPO, symmetry=each), data).state_dict() for each in (unchanged, None)]
    torch.testing.assert_close(*agents, atol=1e-5, rtol=1e-4)
    with pytest.raises(InputError, match="symmetry cannot be combined with MAPPO"):
        tiny(MAPPO, symmetry=unchanged).prepare(data)


def test_only_training_imports_a_named_function_and_only_if_it_is_trusted(monkeypatch, tmp_path):
    Path("sides.py").write_text("def mirror(obs, action):\n    return -obs, 1 - action\n")
    monkeypatch.syspath_prepend(tmp_path)
    command = ["fit", "--model", "PPO", "--model.rollout_steps", 8, "--model.passes", 1, "--data.env", "CartPole-v1"]
    command += ["--data.steps", 8, "--data.eval_episodes", 0]
    assert "Cannot import the symmetry sides:miror" in run_cli(*command, "--model.symmetry", "sides:miror").err
    assert run_cli(*command, "--model.symmetry", "sides:mirror", "--out", "run").status == 0
    del sys.modules["sides"]
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    assert run_cli("test", "--ckpt_path", "run", "--episodes", 1).status == 0
    assert "--trust" in run_cli("fit", "--resume", "run", "--data.steps", 16).err
    with pytest.raises(InputError, match=r"load\(path, symmetry=...\)"):
        load("run").prepare(EnvData("CartPole-v1"))
    assert "sides" not in sys.modules
    assert run_cli("fit", "--resume", "run", "--data.steps", 16, "--trust").status == 0
    del sys.modules["sides"]
