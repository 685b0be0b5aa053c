"""What every algorithm promises, on every kind of space that it takes."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from lightning import Callback

import lightning_rl
from lightning_rl import MAPPO, EnvData, InputError, MultiAgentData, OfflineData, load
from lightning_rl.callbacks import RunCheckpoint
from lightning_rl.cli.parsing import describe_settings
from lightning_rl.compiler.tracing import preserved, trace
from lightning_rl.data.batches import like
from lightning_rl.spaces.kinds import Slot
from tests.agents.envs import Twins
from tests.helpers import assert_same_run, curves, fit, tiny
from tests.toy_envs import Sampled

IMAGE = spaces.Box(0, 255, (9, 10, 3), np.uint8)
OBSERVATIONS = {
    "vector": spaces.Box(-5, 20, (3,), np.float64),
    "choice": spaces.Discrete(4, start=2),
    "stack": spaces.Box(0, 255, (2, 9, 9), np.uint8),
    "dict": spaces.Dict(camera=IMAGE, joints=spaces.Box(-1, 1, (2, 2)), gear=spaces.Discrete(3)),
    "tuple": spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), spaces.Box(0, 1, ())]),
}
ACTIONS = {
    "Box": spaces.Box(np.array([0.1, -2]), np.array([1, 6]), dtype=np.float64),
    "Discrete": spaces.Discrete(3, start=-1),
    "MultiDiscrete": spaces.MultiDiscrete([2, 4], start=[1, 0]),
    "MultiBinary": spaces.MultiBinary(3),
    "Dict": spaces.Dict(speed=spaces.Box(1, 3, (2,)), machine=spaces.Discrete(3, start=1)),
    "Tuple": spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(3)]),
}
KINDS = {name: getattr(lightning_rl, name) for name in lightning_rl.ALGORITHMS}


def is_offline(kind):
    return issubclass(kind, lightning_rl.OfflineAgent)


def policy_of(agent, **options):
    policy = agent.policy(**options)
    return partial(policy, agent="A") if isinstance(agent, MAPPO) else policy


def shown_to(kind, space):
    return Slot(space, "AB", numbered=True, state_size=2) if kind is MAPPO else space


def cases():
    """Each algorithm meets each of its observation and action spaces at least once."""
    for name, kind in KINDS.items():
        observed = [each for each in OBSERVATIONS if kind.takes_images or each not in ("stack", "dict")]
        if is_offline(kind):
            observed = ["stack"] if name == "VAE" else ["vector"]
        acted = kind.action_spaces[:1] if name == "VAE" else kind.action_spaces
        if kind is MAPPO:  # its encoders and heads are PPO's
            observed, acted = ["vector", "dict"], acted[:2]
        for index in range(max(len(observed), len(acted))):
            yield name, observed[index % len(observed)], acted[index % len(acted)]


def data_for(kind, observations, actions):
    env = partial(Sampled, OBSERVATIONS[observations], ACTIONS[actions])
    if kind is MAPPO:
        return MultiAgentData(partial(Twins, env), steps=120, num_envs=2, eval_every=40, eval_episodes=1)
    if not is_offline(kind):
        return EnvData(env, steps=120, num_envs=2, eval_every=40, eval_episodes=1)
    OBSERVATIONS[observations].seed(0), ACTIONS[actions].seed(0)
    log = {
        "observations": np.array([OBSERVATIONS[observations].sample() for _ in range(60)]),
        "actions": np.array([ACTIONS[actions].sample() for _ in range(60)]),
        "rewards": np.linspace(0, 1, 60),
        "terminals": np.arange(60) % 10 == 9,
        "timeouts": np.zeros(60),
    }
    return OfflineData(log, steps=130, env=env, eval_every=100, eval_episodes=1, held_out=0.2)


class Crash(Callback):
    """Fails in the given cycle, after tables and curves have run ahead of the checkpoint."""

    def __init__(self, cycle):
        self.cycle = cycle

    def on_train_batch_end(self, trainer, agent, *_):
        if agent.progress.cycles == self.cycle:
            raise ZeroDivisionError


def break_move_and_resume(make_agent, make_data, folder, crashes, **options):
    """Returns the folder in which the run ended."""
    checkpoint = None
    for cycle in crashes:
        with pytest.raises(ZeroDivisionError):
            fit(
                make_agent(),
                make_data(),
                folder,
                ckpt_path=checkpoint,
                callbacks=[Crash(cycle), RunCheckpoint(every=1)],
                **options,
            )
        folder = folder.with_name(f"{folder.name}_moved")
        shutil.move(folder.with_name(folder.name.removesuffix("_moved")), folder)
        checkpoint = folder / "checkpoints" / "last.ckpt"
    fit(make_agent(), make_data(), folder, ckpt_path=checkpoint, seed=99, **options)
    return folder


def test_correlated_noise_and_n_step_returns_resume_exactly(tmp_path):
    make_agent = partial(tiny, KINDS["TD3"], noise_correlation=0.9, n_step=3)
    make_data = partial(data_for, KINDS["TD3"], "vector", "Box")
    fit(make_agent(), make_data(), tmp_path / "whole")
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (3, 6)))


@pytest.mark.parametrize(("name", "observations", "actions"), list(cases()))
def test_trains_resumes_exactly_loads_and_acts(name, observations, actions, tmp_path):
    """Each algorithm crashes in its first case. The spaces' part in resuming is shared, so three do in every case."""
    kind = KINDS[name]
    make_agent = partial(
        tiny,
        kind,
        **(
            {"encoder": {"name": "cnn", "layers": [[2, 3, 3]]}}
            if observations in ("stack", "dict") and name != "VAE"
            else {}
        ),
    )
    make_data = partial(data_for, kind, observations, actions)
    agent = fit(make_agent(), make_data(), tmp_path / "whole")

    resumed = tmp_path / "whole"
    if name in ("PPO", "SAC", "DQN") or (name, observations, actions) == next(c for c in cases() if c[0] == name):
        crashes = (2, 4) if name == "TSRL" else (2,) if is_offline(kind) else (3, 6)
        resumed = break_move_and_resume(make_agent, make_data, tmp_path / "broken", crashes)
        assert_same_run(tmp_path / "whole", resumed)
    logged = curves(resumed)
    assert any(tag.startswith("loss/") for tag in logged)
    for points in logged.values():
        steps = [step for step, _ in points]
        assert steps == sorted(set(steps))
    summary = json.loads((resumed / "summary.json").read_text())
    assert (summary["status"], summary["steps"], summary["updates"]) == (
        "finished",
        make_data().steps,
        agent.progress.updates,
    )
    assert summary["updates"] > 0

    loaded = load(resumed / "checkpoints" / "last.ckpt")
    assert type(loaded) is kind
    assert loaded.input_form.describe() == agent.input_form.describe()
    assert (loaded.input_form.seen is not None) == (kind.has_policy and observations != "stack")
    if not kind.has_policy:
        with pytest.raises(InputError, match="has no policy"):
            loaded.policy()
        return
    ours, theirs = policy_of(agent, seed=1), policy_of(loaded, seed=1)
    for _ in range(3):
        obs = OBSERVATIONS[observations].sample()
        action = theirs(obs, reward=1.0)
        assert ACTIONS[actions].contains(action)
        np.testing.assert_equal(action, ours(obs, reward=1.0))
    assert ACTIONS[actions].contains(policy_of(load(resumed), explore=True)(obs))


@pytest.mark.parametrize("name", KINDS)
def test_the_recorded_graph_does_what_the_update_does(name):
    """The graph is what gets compiled. Running it as it is checks every algorithm without a compiler."""
    kind = KINDS[name]
    agent, calls = tiny(kind, **({"hypothesis_every": 2} if "ALH" in name else {})), {}

    def note(batch, flags, run=agent.updater.run):
        calls.setdefault(tuple(flags.items()), batch)
        run(batch, flags)

    agent.updater.run = note
    fit(agent, data_for(kind, "stack" if name == "VAE" else "vector", kind.action_spaces[0]))
    assert calls
    for flags, batch in calls.items():

        def update(*columns, flags=flags, batch=batch):
            return [agent.updater.measure(like(batch, columns), dict(flags))[1]]

        traced = trace(update, batch, agent)
        other = [column.flip(0) for column in batch]
        outcomes = []
        for run in (
            update,
            lambda *columns, traced=traced: traced.module()(*columns, *(each.detach() for each in traced.state)),
        ):
            with preserved(agent.updater.learned_tensors(), agent.device):
                outcomes.append([*run(*other), *(tensor.clone() for tensor in agent.updater.learned_tensors())])
        torch.testing.assert_close(*outcomes, rtol=0, atol=0)
        assert any(
            not torch.equal(after, before)
            for after, before in zip(outcomes[0][1:], agent.updater.learned_tensors(), strict=True)
        )


@pytest.mark.parametrize(
    ("name", "observations", "actions"),
    [case for case in cases() if case[1] not in ("stack", "dict") and case[0] != "TDM"],
)
def test_acting_in_numpy_equals_acting_in_torch(name, observations, actions):
    torch.manual_seed(0)
    agent = tiny(KINDS[name], **({"options": 1} if "options" in KINDS[name].setting_types else {}))
    agent.build_for(shown_to(KINDS[name], OBSERVATIONS[observations]), ACTIONS[actions])
    policy = agent.eval().policy()
    batch = [agent.observations.pack(agent.observations.space.sample())[:2] for _ in range(5)]
    vector, pixels = map(np.concatenate, zip(*batch, strict=True))
    policy.memory, reward = np.zeros((5, agent.memory_size), np.float32), np.arange(5, dtype=np.float32)
    for _ in range(2):
        with torch.no_grad():
            expected = agent.decide(*map(torch.tensor, (vector, pixels, policy.memory, reward)), "greedy")[1]
        np.testing.assert_allclose(policy.step(vector, pixels, reward)[1], expected, atol=1e-5)
        with torch.no_grad():  # the program must follow the weights as they are trained
            for parameter in agent.parameters():
                parameter.add_(0.3 * torch.randn_like(parameter))
    for mode in ("explore", "warmup"):
        agent.acting.program(mode, (vector, pixels, policy.memory, reward))
    assert [each.traced is not None for each in agent.acting.prepared.values()] == [True] * 3


@pytest.mark.parametrize("name", KINDS)
def test_unusable_spaces_are_refused(name):
    kind = KINDS[name]
    for actions in [spaces.Text(3), *(space for key, space in ACTIONS.items() if key not in kind.action_spaces)]:
        with pytest.raises(InputError, match=r"cannot act in|not supported"):
            tiny(kind).build_for(OBSERVATIONS["vector"], actions)
    with pytest.raises(InputError, match="has a Text at name"):
        tiny(kind).build_for(spaces.Dict(name=spaces.Text(3)), ACTIONS[kind.action_spaces[0]])
    if not kind.takes_images:
        with pytest.raises(InputError, match="cannot take images"):
            tiny(kind).build_for(IMAGE, ACTIONS["Box"])
    if kind.needs_action_bounds:
        with pytest.raises(InputError, match="finite action bounds"):
            tiny(kind).build_for(OBSERVATIONS["vector"], spaces.Box(-np.inf, np.inf, (1,)))


@pytest.mark.parametrize("kind", [*KINDS.values(), EnvData, MultiAgentData, OfflineData])
def test_every_setting_is_described_and_survives_saving(kind):
    assert all(describe_settings(kind).values())
    assert kind(**json.loads(json.dumps(kind().settings))).settings == kind().settings
