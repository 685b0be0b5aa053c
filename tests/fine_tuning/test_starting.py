"""`init_from` keeps the policy as it was, in the env's units, until it learns."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import lightning_rl
from lightning_rl import ALH, BC, DQN, PPO, SAC, TD3, TD3BC, TRPO, OfflineData, load
from lightning_rl.experiments.export import export_policy
from lightning_rl.utils.errors import InputError
from tests.fine_tuning.parts import AIM, OBSERVATIONS, actions_of, log_of, online
from tests.helpers import assert_same_weights, fit, run_cli, tiny, trainer_for

LABELS = ["low", "mid", "high"]
SOURCES = {
    "ReBRAC": {"critic_hidden": [6], "dropout": 0.1, "normalize_reward": True, "reward_size": 0.03},
    "TD3BC": {"activation": "gelu", "layer_norm": True},
    "TSRL": {"tdm_steps": 5},
    "CQL": {"duelling": True},
}
RHYTHM = {"batch_size": 8, "warmup_steps": 20, "update_every": 10, "updates": 4}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The file of an offline agent, by its algorithm's name."""
    folder = tmp_path_factory.mktemp("offline")

    def file_of(name, actions="amounts"):
        if not (file := folder / f"{name}_{actions}.ckpt").exists():
            log, choices = log_of(choices=3 * (actions != "amounts")), actions != "amounts"
            if actions == "labels":
                log["actions"] = np.array(LABELS)[log["actions"].astype(int)]
            agent = tiny(getattr(lightning_rl, name), lr=0.02, **SOURCES.get(name, {}))
            fit(agent, OfflineData(log, 50 if choices else 10, held_out=0, action_choices=choices)).save(file)
        return file

    return file_of


@pytest.mark.parametrize(
    ("source", "kind", "keeps_critics"),
    [
        ("ReBRAC", "TD3", True),
        ("ReBRAC", "DDPG", False),
        ("TD3BC", "TD3", True),
        ("TD3BC", "SGEE", True),
        ("BC", "TD3", False),
        ("IQL", "TD3", False),
        ("TSRL", "TD3", False),
        ("ALHBC", "ALH", True),
        ("ALHBC", "ALHDDPG", False),
        ("CQL", "DQN", True),
        ("BC", "DQN", False),
    ],
)
def test_an_offline_policy_acts_the_same_until_it_learns(saved, source, kind, keeps_critics):
    choices = 3 * (kind == "DQN")
    file = saved(source, "numbers" if choices else "amounts")
    offline, agent = load(file), getattr(lightning_rl, kind)(**RHYTHM, critic_warmup=8)
    if kind == "ALHDDPG":
        agent.hypothesis_every = 2
    data = partial(online, env_kwargs={"choices": choices}, dataset=log_of(choices=choices))
    fit(agent.init_from(file), data(10))
    assert agent.progress.updates == 0
    assert len(np.unique(actions_of(offline))) > 1
    np.testing.assert_array_equal(actions_of(agent), actions_of(offline))
    if keeps_critics:
        values = (each.policy().inspect(OBSERVATIONS)["value"] for each in (agent, offline))
        np.testing.assert_array_equal(*values)
    else:
        before = {key: value.clone() for key, value in agent.state_dict().items()}
        agent.critic_warmup = 9
        fit(agent, data(30))
        assert agent.progress.updates == 8
        np.testing.assert_array_equal(actions_of(agent), actions_of(offline))
        changed = {key.partition(".")[0] for key, value in agent.state_dict().items() if not value.equal(before[key])}
        rewards = {"reward_scaler"} if source == "BC" else set()  # which has no scale of them to hand on
        assert changed == rewards | ({"spare_q"} if choices else {"critics", "target_critics"})

    fit(agent, data(80))
    inspected = (each.policy().inspect(OBSERVATIONS) for each in (agent, offline))
    assert not np.array_equal(*(found.get("action_mean", found.get("q_values")) for found in inspected))
    for name in ("preprocessor", "reward_scaler"):
        if getattr(offline, name) is not None:
            assert_same_weights(getattr(agent, name).state_dict(), getattr(offline, name).state_dict())


def test_the_range_outlasts_loading_testing_export_and_another_start(saved):
    expected = actions_of(load(saved("ReBRAC")))
    fit(TD3(**RHYTHM).init_from(saved("ReBRAC")), online(10), "run")
    last = "run/checkpoints/last.ckpt"
    trainer_for().test(tested := TD3(**RHYTHM), online(), ckpt_path=last, verbose=False)
    again = fit(TD3(**RHYTHM).init_from(last), online(10, {"low": -5, "high": 9}))
    for agent in (load(last), tested, again):
        np.testing.assert_array_equal(actions_of(agent), expected)
    export_policy(load(last), "policy.pt2")
    exported = torch.export.load("policy.pt2").module()(torch.from_numpy(OBSERVATIONS))
    np.testing.assert_allclose(exported.detach(), expected[0], atol=1e-5)


@pytest.mark.parametrize(("source", "kind"), [("ReBRAC", TD3), ("BC", TD3), ("BC", DQN)])
def test_a_fine_tuning_run_resumes_exactly_without_its_checkpoint(saved, source, kind):
    choices = 3 * (kind is DQN)
    file, more = saved(source, "numbers" if choices else "amounts"), {"epsilon": 0.2} if choices else {}
    make = partial(kind, **RHYTHM, **more, critic_warmup=10)
    data = partial(online, env_kwargs={"choices": choices}, dataset=log_of(choices=choices))
    whole = fit(make().init_from(file), data(60))
    fit(make().init_from(file), data(30), "run")
    resumed = fit(make(), data(60), ckpt_path="run/checkpoints/last.ckpt")
    assert_same_weights(resumed.state_dict(), whole.state_dict())
    np.testing.assert_array_equal(actions_of(resumed), actions_of(whole))


@pytest.mark.parametrize("kind", [TD3, SAC, PPO])
def test_an_online_policy_keeps_its_range_too(kind):
    first = fit(tiny(kind, lr=0.1), online(40, {"low": -2, "high": 1, "best": 1}))
    first.save("first.ckpt")
    settings = {"lr": 0.0, "normalize_obs": True}
    for agent in (tiny(kind, **settings).init_from("first.ckpt"), load("first.ckpt", **settings)):
        agent.prepare(online()) if kind is PPO else fit(agent, online(10))
        np.testing.assert_array_equal(actions_of(agent), actions_of(first))


def test_a_narrower_env_clips_and_one_without_common_actions_stretches(saved):
    expected = actions_of(load(saved("BC")))
    middle = float(np.median(expected))
    with pytest.warns(UserWarning, match=r"acts in \[-2, 1\], but the env allows only"):
        agent = fit(TD3(**RHYTHM).init_from(saved("BC")), online(10, {"low": middle}))
    np.testing.assert_array_equal(actions_of(agent), expected.clip(min=middle))
    with pytest.warns(UserWarning, match="stretched from the one range to the other"):
        agent = fit(TD3(**RHYTHM).init_from(saved("BC")), online(10, {"low": 8, "high": 11}))
    np.testing.assert_allclose(actions_of(agent), expected + 10, atol=1e-5)


@pytest.mark.parametrize("widens", [False, True])
def test_only_a_widened_policy_learns_to_leave_its_range(saved, widens):
    settings = {"updates": 15, "batch_size": 32, "lr": 0.02, "gamma": 0, "exploration_noise": 0.5, "critic_warmup": 60}
    agent = TD3(**RHYTHM | settings, widen_actions=widens).init_from(saved("BC"))
    fit(agent, online(10, {"best": 2.5}))
    np.testing.assert_array_equal(actions_of(agent), actions_of(load(saved("BC"))))
    fit(agent, online(200, {"best": 2.5})).save("tuned.ckpt")
    reached = load("tuned.ckpt").policy()(np.array([7.0])).item()
    assert 2 < reached <= 3 if widens else 0.8 < reached <= 1


def test_widened_actions_compile(saved, interpreted):
    make = partial(TD3, **RHYTHM, widen_actions=True, critic_warmup=4, cloning_penalty={"start": 1, "end": 0})
    eager, compiled = (fit(make(compile=each).init_from(saved("BC")), online()) for each in (False, True))
    assert compiled.run.compiled
    np.testing.assert_allclose(actions_of(compiled), actions_of(eager), atol=1e-4)


def test_a_spare_network_learns_the_values_of_a_cloned_policy(saved):
    agent = DQN(**RHYTHM | {"updates": 100, "batch_size": 32}, lr=0.02, gamma=0, epsilon=1.0, critic_warmup=300)
    fit(agent.init_from(saved("BC", "numbers")), online(40, {"choices": 3}))
    np.testing.assert_allclose(agent.policy().inspect(np.array([7.0]))["q_values"], [0, -1, -2], atol=0.2)


def test_labels_are_put_in_the_envs_order(saved):
    file = saved("BC", "labels")
    agent = fit(DQN(**RHYTHM).init_from(file), online(10, {"choices": 3}, action_choices=LABELS))
    assert set(actions_of(load(file)).ravel()) == set(LABELS)
    np.testing.assert_array_equal(np.array(LABELS)[actions_of(agent)], actions_of(load(file)))
    with pytest.raises(InputError, match="In action_choices, give each of the env's 3 actions its label"):
        DQN().init_from(file).prepare(online(10, {"choices": 3}))


class Mirrored(BC):
    def act(self, obs, *, explore):
        return -super().act(obs, explore=explore)


def test_a_pair_that_cannot_work_is_refused(saved):
    fit(tiny(Mirrored), OfflineData(log_of(), 1, held_out=0)).save("mirrored.ckpt")
    for agent, file, message in [
        (TRPO(), saved("IQL"), "TRPO cannot start from this IQL. To fine-tune it online, use TD3"),
        (TD3(), saved("ALHBC"), "TD3 cannot start from this ALHBC.* Fine-tune it with ALH"),
        (ALH(), saved("TD3BC"), "ALH cannot start from this TD3BC.* Fine-tune it with TD3"),
        (TD3(hidden=[9]), saved("BC"), r"hidden is \[8, 8\] there and \[9\] here"),
        (TD3(), saved("BC", "numbers"), "trained to act in Discrete"),
        (TD3(), "mirrored.ckpt", "TD3 cannot start from this Mirrored.* would not act the same"),
    ]:
        with pytest.raises(InputError, match=message):
            agent.init_from(file).prepare(online())


def test_an_offline_run_takes_its_own_logs_range_and_says_so(saved):
    agent = tiny(TD3BC, **SOURCES["TD3BC"]).init_from(saved("TD3BC"))
    with pytest.warns(UserWarning, match=r"acts in \[-2, 1\] and this run in \[-3, 3\]"):
        agent.prepare(OfflineData(log_of(), action_range=(-3, 3)))


def test_one_command_fine_tunes_and_a_refused_one_writes_nothing(saved):
    np.savez("log.npz", **log_of())
    command = ["fit", "--init_from", saved("ReBRAC"), "--data.env", AIM, "--trainer.accelerator=cpu", "--out=run"]
    refused = run_cli(*command, "--model", "TRPO")
    assert (refused.status, Path("run").exists()) == (2, False)
    assert "TRPO cannot start from this ReBRAC" in refused.err
    outcome = run_cli(*command, "--config=td3/fine_tune", "--data.dataset=log.npz", "--data.steps=50")
    assert outcome.status == 0, outcome.err
    assert "keeps to the checkpoint's action range [-2, 1], within the env's [-3, 3]" in outcome.out + outcome.err
    assert run_cli("fit", "--resume=run", "--data.steps=100").status == 0
    np.testing.assert_array_equal(actions_of(load("run/checkpoints/last.ckpt")), actions_of(load(saved("ReBRAC"))))
