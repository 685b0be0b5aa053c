"""No forbidden action reaches an env, wherever its mask comes from. `Gated` fails if one does."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from lightning_rl import DAC, DQN, PPO, SAC, TRPO, EnvData, InputError, OptionCritic, RunError, load
from lightning_rl.envs.mask_reading import BadMask, MaskReader
from lightning_rl.envs.masks import BatchActionMasks, share_of
from lightning_rl.spaces.actions import Actions, actions_of
from tests.helpers import assert_same_run, assert_same_weights, fit, tiny, trainer_for
from tests.masks.envs import ACTIONS, Gated, TorchGated, gated_batch
from tests.test_contract import break_move_and_resume


def data_for(env, **options):
    return EnvData(env, steps=120, num_envs=2, eval_every=60, eval_episodes=2, action_masks=True, **options)


@pytest.mark.parametrize(
    ("kind", "settings", "env", "options"),
    [
        (PPO, {}, partial(Gated, "parts", "MultiDiscrete"), {}),
        (PPO, {}, partial(Gated, "method", "Dict"), {"subprocesses": True}),
        (PPO, {}, partial(gated_batch, source="obs", actions="Tuple"), {"vectorized": True}),
        (TRPO, {}, partial(Gated, "obs", "Dict"), {}),
        (DAC, {}, partial(Gated, "method"), {}),
        (OptionCritic, {}, partial(gated_batch, mode="SameStep"), {"vectorized": True}),
        (DQN, {"n_step": 3, "duelling": True}, Gated, {}),
    ],
)
def test_trains_and_resumes_exactly(kind, settings, env, options, tmp_path):
    make_agent, make_data = partial(tiny, kind, **settings), partial(data_for, env, **options)
    agent = fit(make_agent(), make_data(), tmp_path / "whole")
    assert all(each.traced is not None for each in agent.acting.prepared.values())
    assert_same_run(tmp_path / "whole", break_move_and_resume(make_agent, make_data, tmp_path / "broken", (4,)))
    assert load(tmp_path / "whole").observations.layout.mask == sum(agent.actions.choices)


@pytest.mark.parametrize("source", ["obs", "info", "method", "parts"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_batch_stores_the_rows_that_single_envs_do(source, mode):
    def rows(env, **options):
        agent = fit(tiny(DQN, warmup_steps=200), data_for(env, **options))
        return agent.run.stream.buffer.gather(np.arange(120))

    single = rows(partial(Gated, source))
    batched = rows(partial(gated_batch, source=source, mode=mode), vectorized=True)
    assert single.vector.equal(batched.vector)
    assert single.action.equal(batched.action)
    assert (single.next_vector[single.discount == 0, 2:] == 1).all()  # the env's own was empty
    assert single.next_vector.equal(batched.next_vector) != (source == "method" and mode == "SameStep")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_dict_masks_that_gymnasium_has_merged(mode):
    def by_part(mask, _):
        return {"machine": mask, "speed": None}

    def weights(spoil):
        env = partial(gated_batch, mode=mode, actions="Dict", spoil=spoil)
        return fit(tiny(PPO, passes=1), data_for(env, vectorized=True)).state_dict()

    assert_same_weights(weights(by_part), weights(None))


def test_single_envs_are_asked_once_whether_they_have_a_method():
    batch, asked = gated_batch(2, source="method"), []
    call = batch.call
    batch.call = lambda name, *more: asked.append(name) or call(name, *more)
    env = BatchActionMasks(batch)
    obs, _ = env.reset(seed=0)
    for _ in range(3):
        obs, *_ = env.step(batch.single_action_space.start + obs["action_mask"].argmax(axis=1))
    assert asked == ["has_wrapper_attr", *["action_masks"] * 4]


def test_a_nested_mask_is_read_without_building_actions_again(monkeypatch):
    inner = spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(3)])
    reader = MaskReader(actions_of(spaces.Dict(a=spaces.Discrete(2), b=inner)))
    monkeypatch.delattr(Actions, "__init__")
    assert reader.read({"b": (None, [0, 1, 0])}).tolist() == [True, True, False, True, False]
    assert reader.read({"a": [1, 0]}).tolist() == [True, False, True, True, True]
    with pytest.raises(BadMask, match="does not fit"):
        reader.read({"c": [1, 0]})


def test_an_envs_share_of_a_merged_dict_has_only_what_it_gave():
    inner = {"part": np.array([0, 7]), "_part": np.array([False, True])}
    merged = {"inner": inner, "_inner": np.array([False, True]), "rows": [1, 2], "common": 3}
    assert share_of(merged, 0) == {"rows": 1, "common": 3}
    assert share_of(merged, 1, without=("comm",)) == {"inner": {"part": 7}, "rows": 2}


def test_a_tuple_of_rows_is_not_read_as_columns():
    rows = np.roll(np.eye(4, dtype=bool), 1, axis=1)
    assert (MaskReader(actions_of(ACTIONS["Discrete"])).read(tuple(rows), (4,)) == rows).all()
    with pytest.raises(BadMask, match="one row for each of 4"):
        MaskReader(actions_of(ACTIONS["MultiBinary"])).read(tuple(rows), (4,))


@pytest.mark.parametrize("actions", [ACTIONS["MultiDiscrete"], spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])])
def test_parts_in_the_wrong_order_are_refused(actions):
    with pytest.raises(BadMask, match=r"parts have lengths \[3, 2\]"):
        MaskReader(actions_of(actions)).read(([1, 0, 1], [0, 1]))


@pytest.mark.parametrize("warmup_action", ["uniform", "zero", "policy"])
def test_warming_up_on_tensors(warmup_action):
    agent = fit(tiny(DQN, warmup_action=warmup_action), data_for(TorchGated, vectorized=True))
    assert agent.progress.evaluations[-1][1] == 3


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spoil": lambda mask, count: mask * (count < 2)}, "allows nothing.*always allow an action"),
        ({"spoil": lambda mask, count: mask[:3]}, "length 3, where Discrete.4, start=2. needs 4"),
        ({"spoil": lambda mask, count: 2 * mask}, "must be true and false"),
        ({"source": "none"}, "gave no action mask.*from both reset and step"),
    ],
)
def test_a_bad_mask_is_named(options, message, batched):
    with pytest.raises((RunError, InputError), match=message):
        fit(tiny(PPO), data_for(partial(gated_batch if batched else Gated, **options), vectorized=batched))


@pytest.mark.parametrize("batched", [False, True])
def test_a_variant_that_ignores_the_mask_is_stopped(batched):
    class Careless(PPO):
        def distribution(self, features):
            return self.head(self.actor(features))

    with pytest.raises(RunError, match="which its action mask forbids"):
        fit(tiny(Careless), data_for(gated_batch if batched else Gated, vectorized=batched))


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="no choices to forbid"):
        fit(tiny(SAC), data_for("Pendulum-v1"))
    with pytest.raises(InputError, match="DQN cannot act in Dict"):
        fit(tiny(DQN), data_for(partial(Gated, actions="Dict")))

    class Older(PPO):
        takes_masks = False

    with pytest.raises(InputError, match=r"Older cannot obey action masks.*takes_masks.*action_masks=False"):
        fit(tiny(Older), EnvData(Gated))


def test_masks_can_be_turned_off():
    agent = fit(tiny(PPO), EnvData("Taxi-v4", steps=10, eval_episodes=0, action_masks=False))
    with pytest.raises(InputError, match="trained without action_masks"):
        agent.policy()(0, action_mask=np.ones(6))
    with pytest.raises(InputError, match="trained without action masks"):
        trainer_for().test(agent, data_for("Taxi-v4"))


def test_a_policy_demands_a_usable_mask():
    policy, obs = fit(tiny(PPO), data_for(partial(Gated, actions="Dict"))).policy(), np.zeros(2)
    for mask in ([0, 1, 0], np.array([False, True, False]), {"machine": [0, 1, 0], "speed": None}):
        assert ACTIONS["Dict"].contains(action := policy(obs, action_mask=mask))
        assert action["machine"] == 2
    assert policy(np.zeros((3, 2)), action_mask=np.eye(3))["machine"].tolist() == [1, 2, 3]
    seen = policy.inspect(obs, action_mask=[0, 0, 1])
    assert seen["action_probabilities"].tolist() == [0, 0, 1]
    assert seen["action_mean"] == pytest.approx(policy(obs, action_mask=[0, 0, 1])["speed"])
    for mask, message in [(None, "action_mask=mask"), ([0, 0, 0], "allows nothing"), ([1, 1], "length 2")]:
        with pytest.raises(InputError, match=message):
            policy(obs, action_mask=mask)


class Reader(nn.Linear):
    def __init__(self, space):
        assert space == spaces.Dict(observation=spaces.Box(0, 1, (2,)))
        super().__init__(2, 5)

    def forward(self, obs):
        return super().forward(obs["observation"])


def test_an_extractor_gets_the_observation_without_its_mask():
    policy = fit(tiny(PPO, extractor=Reader), data_for(partial(Gated, "obs"))).policy()
    assert policy({"observation": np.zeros(2), "action_mask": [0, 0, 1, 0]}) == 4


@pytest.mark.parametrize(
    "actions", [spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2), spaces.Tuple([spaces.Discrete(2)] * 2)]
)
def test_a_table_of_combinations_is_not_read_as_a_mask_of_each_choice(actions):
    reader, table = MaskReader(actions_of(actions)), np.array([[1, 1], [0, 1]])
    for given, batch in [(table, ()), (table.tolist(), ()), (torch.tensor(table).expand(3, 2, 2), (3,))]:
        with pytest.raises(BadMask, match=r"table of combinations.*one Discrete"):
            reader.read(given, batch)
    assert reader.read(tuple(table)).tolist() == [True, True, False, True]


def test_a_table_is_read_only_where_its_rows_are_choices():
    table = np.array([[1, 0, 0], [0, 1, 1]])
    for actions in (spaces.Discrete(6), spaces.MultiDiscrete([3, 3]), spaces.MultiDiscrete([1, 2, 3])):
        given = table.ravel()[None] if actions.shape == (3,) else table
        assert MaskReader(actions_of(actions)).read(given).tolist() == table.ravel().tolist()
    with pytest.raises(BadMask, match=r"shape \(3, 2\)"):
        MaskReader(actions_of(spaces.MultiDiscrete([3, 3]))).read(table.T)
