import gymnasium
import numpy as np
import pytest

from lightning_rl.envs.multi_norm import MultiNorm, reward
from lightning_rl.utils.errors import InputError


def go_to(target):
    return lambda state: np.clip(target - state, -6, 6)


def play(policy, start):
    env = gymnasium.make("lightning_rl/MultiNormEasy-v0")
    observation, _ = env.reset(options={"state": start})
    rewards, terminated, truncated = [], False, False
    while not (terminated or truncated):
        observation, gain, terminated, truncated, _ = env.step(policy(observation))
        rewards.append(gain)
    return sum(rewards), len(rewards), terminated


def test_reward_at_its_extremes():
    expected = [0.538572, 0.059841, -0.020338, -1.615716, -1.615716, -0.538572, -0.179524]
    assert reward([480, 240, 64.12, 0, 600, 120, 360]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    ("start", "move", "end", "exits"),
    [(598, 6, 604, True), (594, 6, 600, False), (600, 50, 606, True), (0, -50, -6, True), (6, -6, 0, False)],
)
def test_edges_and_clipping(start, move, end, exits, scaled):
    env = MultiNorm(scaled=scaled, render_mode="rgb_array")
    env.reset(options={"state": start})
    observation, gain, terminated, _, _ = env.step(np.float32([move]))
    assert terminated is exits
    assert observation in env.observation_space
    assert observation == env.to_observation(end) == pytest.approx([end / 300 - 1 if scaled else end])
    assert env.to_state(observation) == pytest.approx(end, abs=1e-4)
    assert type(gain) is float and gain == pytest.approx(reward(end))
    assert env.render().shape == (160, 640, 3)


@pytest.mark.parametrize(
    ("target", "start", "expected"),
    [
        (480, 480, (53.857, 100, False)),
        (480, 240, (33.554, 100, False)),
        (999, 240, (-5.882, 61, True)),
        (999, 598, (-1.583723, 1, True)),
    ],
)
def test_known_episodes(target, start, expected):
    assert play(go_to(target), start) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("policy", "easy", "hard"),
    [
        (go_to(480), 36.05, 32.74),
        (lambda state: go_to(np.where(state < 360, 240, 480))(state), 22.19, 5.96),
        (go_to(240), 3.81, 5.96),
        (go_to(999), -6.27, -5.04),
        (go_to(-999), -11.27, -12.68),
        (np.zeros_like, -14.50, 4.09),
    ],
)
def test_expected_returns(policy, easy, hard):
    for low, high, expected in ((0, 600, easy), (200, 260, hard)):
        states = low + (np.arange(1200) + 0.5) * (high - low) / 1200
        returns, running = np.zeros(1200), np.ones(1200, dtype=bool)
        for _ in range(100):
            states = states + policy(states)
            returns += running * reward(states)
            running &= (states >= 0) & (states <= 600)
        assert returns.mean() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("name", "low", "high"), [("Easy", 0, 600), ("Hard", 200, 260)])
def test_starts_and_standing_still(name, low, high):
    env = gymnasium.make(f"lightning_rl/MultiNorm{name}-v0")
    env.reset(seed=0)
    starts = [env.reset()[0] for _ in range(1000)]
    assert low <= min(starts) < low + 5 and high - 5 < max(starts) <= high
    assert env.step(np.zeros(1, np.float32))[0] == starts[-1]


def test_bad_input():
    with pytest.raises(InputError, match="between 0 and 600"):
        MultiNorm().reset(options={"state": 700})
    with pytest.raises(InputError, match="NaN"):
        MultiNorm().step(np.float32([np.nan]))
