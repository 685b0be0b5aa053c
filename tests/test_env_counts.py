"""Settings follow the number of envs, wherever the user has set none."""

import pytest

import lightning_rl
from lightning_rl import DQN, PPO, SAC, EnvData, load
from lightning_rl.cli.experiment import checked_method
from lightning_rl.configs import shipped_configs
from lightning_rl.runs.config import read_run_config, settings_in
from lightning_rl.settings import Count, auto
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import InputError
from tests.helpers import assert_same_weights, fit, run_cli, trainer_for

KINDS = [getattr(lightning_rl, name) for name in lightning_rl.ALGORITHMS]
ONLINE = [kind for kind in KINDS if not issubclass(kind, lightning_rl.OfflineAgent)]
SIZES = ("rollout_steps", "batch_size", "passes")
COMMAND = ["--data.env", "CartPole-v1", "--data.vectorized", "true", "--data.eval_episodes", 0]


def poles(envs, steps="auto"):
    return EnvData("CartPole-v1", steps, num_envs=envs, vectorized=True, eval_episodes=0)


def sized(agent, envs):
    agent.size_for(EnvData(steps=10_000, num_envs=envs))  # too few for a longer coloured warm-up
    return agent


def sizes(agent):
    return [getattr(agent, name) for name in SIZES]


@pytest.mark.parametrize("kind", ONLINE)
def test_one_env_keeps_the_defaults_and_thousands_get_few_updates(kind):
    assert sized(kind(), 1).settings == kind.default_settings()
    agent, data = sized(kind(), 4096), EnvData(num_envs=4096)
    if issubclass(kind, lightning_rl.OnPolicyAgent):
        rows = 4096 * agent.rollout_steps
        assert data.steps / rows >= 50
        assert agent.updates_per_rollout(rows) <= 256
    else:
        assert agent.updates <= 16
        assert (agent.warmup_steps, agent.buffer_size) == (40_960, 4_096_000)
    assert sized(agent, 1).settings == kind.default_settings()


def test_the_rules():
    assert [sizes(sized(PPO(), envs)) for envs in (3, 64, 4096)] == [[683, 65, 10], [32, 64, 10], [32, 4096, 4]]
    assert sized(PPO(recurrent=8, recurrent_steps=128), 4096).rollout_steps == 128
    assert sized(SAC(), 8).chosen_settings() == {}
    assert sized(SAC(), 16).chosen_settings() == {"updates": 32}  # a round is four steps of each
    assert sized(SAC(update_every=8192), 4096).updates == 16
    assert sized(DQN(), 4096).target_every == 8 * 4096
    assert EnvData(num_envs=8).chosen_settings() == {}
    assert EnvData(num_envs=4096).chosen_settings() == {"steps": 8_192_000, "eval_every": 819_200}


def test_a_given_value_stays_even_if_it_is_the_default_for_one_env():
    class Pinned(PPO):
        batch_size: Count = 64
        passes = 10

    class Following(PPO):
        rollout_steps: Count = auto(512)

    assigned = PPO()
    assigned.passes = 10
    assert sizes(sized(PPO(rollout_steps=2048), 128)) == [2048, 8192, 4]
    assert sizes(sized(assigned, 128)) == [32, 128, 10]
    assert sizes(sized(Pinned(), 128)) == [32, 64, 10]
    assert sizes(sized(Following(), 4)) == [128, 64, 10]
    assert sized(SAC(updates=None), 128).updates is None
    assert EnvData(steps=100_000, num_envs=4096).steps == 100_000
    with pytest.raises(InputError, match="batch_size cannot be 'auto'"):
        Pinned(batch_size="auto")


def test_shipped_configs_leave_nothing_to_choose():
    several = 0
    for name, path in shipped_configs().items():
        config = read_yaml(path)
        data = settings_in(config, "data")
        if (envs := data.get("num_envs", 1)) > 1:
            agent = getattr(lightning_rl, config["model"]["class_path"])(**config["model"].get("init_args", {}))
            budget = EnvData(**{key: data[key] for key in data.keys() & {"steps", "eval_every", "num_envs"}})
            assert sized(agent, envs).chosen_settings() | budget.chosen_settings() == {}, name
            several += 1
    assert several > 40


def test_a_resume_keeps_the_choices_and_a_new_run_chooses_again(tmp_path, monkeypatch):
    agents = (PPO(hidden=[4], passes=1) for _ in range(3))
    whole = fit(next(agents), poles(128, 8192))
    fit(next(agents), poles(128, 4096), tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("lightning_rl.agent.on_policy.MINIBATCHES", 2)  # as if a later release had other rules
        resumed = fit(next(agents), poles(128, 8192), tmp_path, ckpt_path=tmp_path / "checkpoints/last.ckpt")
    assert sizes(resumed) == [32, 128, 1]
    assert_same_weights(resumed.state_dict(), whole.state_dict())
    for agent in (resumed, load(tmp_path / "checkpoints/last.ckpt")):
        assert sizes(fit(agent, poles(4, 1))) == [512, 64, 1]


def test_the_data_keeps_an_earlier_default_but_not_against_an_assignment(tmp_path):
    agent = PPO(hidden=[4], passes=1)
    data = EnvData("CartPole-v1", 100_000, num_envs=64, vectorized=True, eval_every=10_000, eval_episodes=0)
    trainer_for(tmp_path, max_steps=1).fit(agent, data)
    kept, raised = poles(64), poles(64)
    raised.steps *= 2
    for data in (kept, raised):
        PPO(hidden=[4], passes=1).provenance.expect(agent.provenance.section(tables=False), data)
    assert (kept.steps, kept.eval_every, raised.steps) == (100_000, 10_000, 256_000)


def test_the_command_line_says_and_stores_what_it_chose(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    model = ["--model", "PPO", "--model.hidden", "[4]", "--model.passes", 1]
    outcome = run_cli("fit", *model, *COMMAND, "--data.num_envs", 128, "--data.steps", 4096, "--out", first)
    assert "Chosen for 128 envs: rollout_steps=32, batch_size=128, eval_every=25600." in outcome.err
    assert "The budget allows only 1 round." in outcome.err
    assert [settings_in(read_run_config(first), "model")[name] for name in SIZES] == [32, 128, 1]
    assert run_cli("fit", "--resume", first, "--data.steps", 8192).status == 0
    start = ["--init_from", first / "checkpoints/last.ckpt"]
    assert run_cli("fit", *start, *COMMAND, "--data.num_envs", 4, "--data.steps", 1, "--out", second).status == 0
    assert sizes(load(second)) == [512, 64, 1]


def test_trials_expects_the_config_that_a_run_stores():
    method = checked_method(["--model", "PPO", *map(str, COMMAND), "--data.num_envs", "128"], build=False)
    assert [settings_in(method.config, "model")[name] for name in SIZES] == [32, 128, 4]
    assert method.budget == 256_000
