import gymnasium
import numpy as np
import pytest
import torch

from examples.torch_pendulum import TorchPendulum


def play(env, steps):
    """Everything that the env returns under a fixed torque, as one tensor."""
    rows = []
    for _ in range(steps):
        *arrays, info = env.step(torch.ones(env.num_envs, 1))
        rows.append(torch.column_stack([*arrays, info["final_obs"]]))
    return torch.stack(rows)


def test_steps_match_gymnasiums_pendulum():
    env, reference = TorchPendulum(3), gymnasium.make("Pendulum-v1").unwrapped
    assert env.single_observation_space == reference.observation_space
    assert env.single_action_space == reference.action_space
    env.reset(seed=0)
    random, fastest = np.random.default_rng(0), 0.0
    for step in range(1, 251):
        actions = random.uniform(-3, 3, (3, 1)).astype(np.float32)
        actions[0] = 3 * env.speed[0].sign().item()  # spins the first rod up to the speed limit
        states = torch.column_stack([env.angle, env.speed]).double().numpy()
        _, reward, terminated, truncated, info = env.step(torch.from_numpy(actions))
        for index, state in enumerate(states):
            reference.state = state  # on each step, or rounding would grow into another path
            expected_obs, expected_reward, *_ = reference.step(actions[index])
            assert info["final_obs"][index].numpy() == pytest.approx(expected_obs, abs=1e-4)
            assert reward[index].item() == pytest.approx(expected_reward, abs=1e-4)
        assert not terminated.any()
        assert truncated.tolist() == [step == 200] * 3
        fastest = max(fastest, env.speed.abs().max().item())
    assert fastest == 8


def test_starts_cover_gymnasiums_range():
    env = TorchPendulum(5000)
    env.reset(seed=0)
    for values, limit in ((env.angle, np.pi), (env.speed, 1)):
        assert [values.min().item(), values.max().item()] == pytest.approx([-limit, limit], rel=0.01)


def test_only_the_envs_whose_time_is_up_restart():
    env = TorchPendulum(3, max_episode_steps=5)
    env.reset(seed=0)
    env.steps = torch.tensor([0, 4, 2])
    obs, _, _, truncated, info = env.step(torch.zeros(3, 1))
    assert truncated.tolist() == (obs != info["final_obs"]).any(dim=1).tolist() == [False, True, False]
    assert env.steps.tolist() == [1, 0, 3]


def test_the_seed_alone_decides_the_episodes():
    def episodes(seed):
        env = TorchPendulum(4, max_episode_steps=3)
        env.reset(seed=seed)
        return play(env, 7)

    global_state = torch.get_rng_state()
    assert torch.equal(episodes(1), episodes(1))
    assert not torch.equal(episodes(1), episodes(2))
    assert torch.equal(torch.get_rng_state(), global_state)


def test_a_saved_state_repeats_the_episodes_that_followed_it():
    env, resumed = TorchPendulum(4, max_episode_steps=5), TorchPendulum(4, max_episode_steps=5)
    env.reset(seed=0)
    play(env, 7)
    state = env.state_dict()
    expected = play(env, 12)
    torch.save(state, "state.pt")  # only now, to show that later steps leave the state alone
    resumed.load_state_dict(torch.load("state.pt", weights_only=True))
    assert torch.equal(play(resumed, 12), expected)
