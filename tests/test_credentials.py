"""Credentials stay out of all that a run writes or prints, and can be given again."""

import datetime
import sys
import traceback
import zipfile
from pathlib import Path

import gymnasium as gym
import pytest
import torch
import yaml
from lightning.pytorch.loggers import CSVLogger, WandbLogger

from lightning_rl import PPO, EnvData, InputError, OfflineData
from lightning_rl.cli.trials import _methods, combinations
from lightning_rl.runs.config import read_run_config
from lightning_rl.utils.credentials import scrubbed
from lightning_rl.utils.plain_values import expanded, plain
from tests.helpers import fit, run_cli, tiny

KEY = "Zq7hunter2"
URL = f"postgres://me:{KEY}@db/shop"
KWARGS = f"{{api_key: {KEY}, db: {{url: '{URL}', pool: 2}}, max_tokens: 5}}"
WRAPPERS = f"[{{'tests.test_credentials:Signed': {{token: {KEY}}}}}]"
FIT = ["fit", "--model", "PPO", "--model.hidden", "[4]", "--model.rollout_steps", 8, "--model.batch_size", 8]
FIT += ["--model.passes", 1, "--data.steps", 8, "--data.eval_episodes", 1]
SHOP = ["--data.env", "tests.test_credentials:Shop-v0"]


class Shop(gym.Env):
    """Pays 1 only if it got just these arguments."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, **given):
        self.given = given
        self.is_open = given in (
            {"api_key": KEY, "db": {"url": URL, "pool": 2}, "max_tokens": 5},
            {"pad": "<pad>", "start": datetime.date(2024, 5, 6)},
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        assert (options or {}).get("token", KEY) == KEY
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.low, float(self.is_open), True, False, self.given


class Signed(gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env, token):
        gym.utils.RecordConstructorArgs.__init__(self, token=token)
        super().__init__(env)
        assert token == KEY


class Tracker(CSVLogger):
    def __init__(self, save_dir: str = "tracked", uri: str = f"https://me:{KEY}@tracker"):
        assert KEY in uri
        super().__init__(save_dir)


class Advised(PPO):
    api_key: str = ""

    def __post_init__(self):
        super().__post_init__()
        assert self.api_key == KEY


class Fetched(torch.nn.Linear):
    def __init__(self, shape, hf_token):
        super().__init__(shape[0], 3)
        assert hf_token == KEY


class OpenEnded(CSVLogger):
    def __init__(self, **given):
        assert given == {"password": KEY}
        super().__init__("tracked")


gym.register("Shop-v0", "tests.test_credentials:Shop")


def succeeds(*arguments):
    outcome = run_cli(*arguments)
    assert outcome.status == 0, outcome.err
    assert KEY not in outcome.out + outcome.err
    return outcome.out


def files_with_key():
    def content(path):
        if not zipfile.is_zipfile(path):
            return path.read_bytes()
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    return [
        path for path in Path().rglob("*") if KEY in path.name or (path.is_file() and KEY.encode() in content(path))
    ]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        *(({name: KEY}, {name: "<secret>"}) for name in ("password", "dbPassword", "API_KEY", "apikey", "hf_token")),
        *(({name: KEY}, {name: "<secret>"}) for name in ("client_secret", "aws_secret_access_key", "X-Api-Key", "pwd")),
        ({"password": 1234, "secret": 42}, {"password": "<secret>", "secret": 42}),
        ({"auth": ["me", KEY]}, {"auth": ["<secret>", "<secret>"]}),
        ({"credentials": {"value": KEY}}, {"credentials": {"value": "<secret>"}}),
        ({"headers": {"Authorization": f"Bearer {KEY}"}}, {"headers": {"Authorization": "<secret>"}}),
        (URL, "postgres://me:<secret>@db/shop"),
        ("redis://:p@ss/word@cache:6379/0", "redis://:<secret>@cache:6379/0"),
        (f"https://feed/day?apiKey={KEY}&page=2", "https://feed/day?apiKey=<secret>&page=2"),
        (f"host=db password={KEY} port=1", "host=db password=<secret> port=1"),
        (f"Server=db;Pwd={KEY};Port=1", "Server=db;Pwd=<secret>;Port=1"),
        (f'{{"token":"{KEY}"}}', '{"token":"<secret>"}'),
        (f"Authorization: Token {KEY}", "Authorization: Token <secret>"),
        ("user: me password: swordfish port: 1", "user: me password: <secret> port: 1"),
        ({"api_key_prod": KEY, "agent_token": KEY * 2}, {"api_key_prod": "<secret>", "agent_token": "<secret>"}),
        ({"who": "ghp_" + "a1" * 18, "key": "f3" * 16}, {"who": "<secret>", "key": "<secret>"}),
    ],
)
def test_a_credential_is_known_by_its_name_or_its_form(given, stored):
    assert plain(given) == stored
    assert plain(stored) == stored


def test_other_settings_are_stored_as_they_are():
    given = {"max_tokens": 500_000, "pad_token": "PAD", "eos_token_id": 2, "tokenizer": "gpt2", "key": "image"}
    given |= {"obs_key": "state", "use_auth": True, "password_file": "a.txt", "secret_word": "cat", "token": None}
    given |= {"url": "http://host:8080/me@home", "repository": "git@host:me/it", "api_key": "${KEY}", "passes": 4}
    given |= {"dataset_key": "halfcheetah-medium-expert-v2", "s3_key": "logs/2024/Walker2dBulletEnv", "pw": 0.5}
    given |= {"auth": "none", "feed": "http://host/day?auth=false", "prompt": "Guess the secret: it is a number."}
    assert plain(given) == given


@pytest.mark.parametrize(
    "message",
    [
        "Cannot write runs/auth: Permission denied.",
        "Cannot make games:Token: TypeError: no size",
        "It got {'token': None, 'use_auth': True}.",
        "Stopped at step 547110, with 0.4711.",
    ],
)
def test_an_ordinary_message_stays_as_it_is(message):
    plain({"password": 4711})
    assert scrubbed(f"{message} 4711") == f"{message} <secret>"


def test_nothing_holds_a_credential_and_each_command_takes_it_again():
    succeeds(*FIT, *SHOP, "--data.env_kwargs", KWARGS, "--data.wrappers", WRAPPERS, "--out", "run")
    for command in (["test", "--ckpt_path", "run"], ["fit", "--resume", "run"]):
        refusal = run_cli(*command)
        assert refusal.status == 2
        assert """--data.env_kwargs '{"api_key": "<secret>", "db": {"url": """ in refusal.err
    again = ["--data.env_kwargs", f"{{db: {{url: '{URL}'}}}}", "--data.env_kwargs.api_key", KEY]
    assert '{"token": "<secret>"}' in run_cli("test", "--ckpt_path", "run", *again).err
    again += ["--data.wrappers", WRAPPERS]
    assert "1.0" in succeeds("test", "--ckpt_path", "run", *again, "--trace", "trace.csv")
    succeeds("fit", "--resume", "run", "--data.steps", 16, *again)
    assert Path("run/episodes.csv").read_text().splitlines()[-1] == "16,1.0,1"
    succeeds("compare", "run", "random", "--episodes", 2, "--out", "compared", *again)
    succeeds("record", "--ckpt_path", "run", "--episodes", 1, "--out", "recorded", *again)
    succeeds("export", "--ckpt_path", "run", "--out", "policy.pt2")
    assert files_with_key() == []


def test_a_models_credentials_are_taken_again():
    model = ["--model", "tests.test_credentials.Advised", *FIT[3:], "--model.api_key", KEY]
    encoder = f"{{name: 'tests.test_credentials:Fetched', hf_token: {KEY}}}"
    succeeds("fit", *model, "--model.encoder", encoder, *SHOP, "--out", "run")
    again = ["--model.encoder.hf_token", KEY]
    assert "--model.api_key" in run_cli("test", "--ckpt_path", "run", *again).err
    again += [f"--model.api_key={KEY}"]
    assert "no option" in run_cli("test", "--ckpt_path", "run", *again, "--model.lr", 1).err
    succeeds("compare", "run", *again, "random", "--episodes", 2, "--out", "compared")
    succeeds("fit", "--init_from", "run", *again, *SHOP, *FIT[-4:], "--out", "next")
    assert files_with_key() == []


def test_a_search_keeps_credentials_out_and_passes_them_on():
    Path("space.yaml").write_text(f"data.env_kwargs.url: {{choice: ['{URL}']}}")
    scenarios = ["--data.eval_scenarios", f"[{{token: {KEY}, day: 1}}, {{token: {KEY}, day: 2}}]"]
    succeeds("tune", *FIT[1:], *SHOP, *scenarios, "--space", "space.yaml", "--trials", 1, "--seeds", 0, "--out", "out")
    assert files_with_key() == [Path("space.yaml")]


def test_trials_may_differ_only_in_a_credential():
    varied = combinations([["data.env_kwargs.api_key", KEY, KEY[::-1]]], [])
    assert len(_methods([], varied, list(map(str, FIT[1:] + SHOP)))) == 2


def test_the_password_of_a_store_is_not_part_of_a_runs_name():
    run = f"memory://me:{KEY}@host/run"
    succeeds(*FIT, *SHOP, "--trainer.logger", "false", "--out", run)
    assert "me:<secret>@host" in succeeds("compare", run, "random", "--episodes", 2, "--out", "compared")
    assert files_with_key() == []


def test_wandb_is_not_shown_them_on_the_command_line(monkeypatch):
    typed, seen = ["train.py", "--password", "word", "--url", URL, "--steps", "8"], []

    def start(logger):
        seen.extend(sys.argv)
        raise ConnectionError

    monkeypatch.setattr(sys, "argv", typed)
    monkeypatch.setattr(WandbLogger, "experiment", property(start))
    with pytest.raises(ConnectionError):
        fit(tiny(PPO), EnvData(SHOP[1], 10), "run", logger=WandbLogger.__new__(WandbLogger))
    assert seen == ["train.py", "--password", "<secret>", "--url", URL.replace(KEY, "<secret>"), "--steps", "8"]
    assert sys.argv is typed


def test_the_parser_prints_none():
    assert "api_key: <secret>" in succeeds(*FIT, *SHOP, "--data.env_kwargs", KWARGS, "--print_config")
    assert "me:<secret>@" in succeeds("fit", "--trainer.logger.help", "tests.test_credentials.Tracker")


def test_one_among_a_loggers_further_arguments_is_asked_for():
    option = "--trainer.logger.dict_kwargs.password"
    succeeds(*FIT, *SHOP, "--trainer.logger", "tests.test_credentials.OpenEnded", option, KEY, "--out", "run")
    assert option in run_cli("fit", "--resume", "run").err
    succeeds("fit", "--resume", "run", option, KEY)


def test_a_folder_from_the_environment_stays_a_reference_and_shows_in_messages(monkeypatch):
    monkeypatch.setenv("LOGS", str(Path.cwd()))
    Path("log.csv").touch()
    assert OfflineData("${LOGS}/log.csv").settings["dataset"] == "${LOGS}/log.csv"
    assert scrubbed(f"{Path.cwd()}/run") == f"{Path.cwd()}/run"


def test_an_earlier_releases_config_holds_no_references():
    Path("config.yaml").write_text("data: {init_args: {env_kwargs: {prompt: '${NAME} and $${NAME}'}}}")
    stored = read_run_config(Path())["data"]["init_args"]["env_kwargs"]
    assert expanded(stored, "env_kwargs") == {"prompt": "${NAME} and $${NAME}"}


def test_a_reference_stays_a_reference(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    kwargs = {"api_key": "${SHOP_KEY}", "db": {"url": "postgres://me:${SHOP_KEY}@db/shop", "pool": 2}, "max_tokens": 5}
    fit(tiny(PPO), EnvData(SHOP[1], 10, env_kwargs=kwargs, eval_episodes=1), "run")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["data"]["init_args"]["env_kwargs"] == kwargs
    assert "1.0" in succeeds("test", "--ckpt_path", "run")
    assert files_with_key() == []
    monkeypatch.delenv("SHOP_KEY")
    assert "environment variable SHOP_KEY, which is not set" in run_cli("test", "--ckpt_path", "run").err
    assert expanded("$${SHOP_KEY} and ${name}", "prompt") == "${SHOP_KEY} and ${name}"


def test_a_loggers_default_from_the_environment_is_stored_as_a_reference(monkeypatch):
    monkeypatch.setenv("TRACKER_URI", f"https://me:{KEY}@tracker")
    succeeds(*FIT, *SHOP, "--trainer.logger", "tests.test_credentials.Tracker", "--out", "run")
    assert "uri: ${TRACKER_URI}" in Path("run/config.yaml").read_text()
    succeeds("fit", "--resume", "run", "--data.steps", 16)
    assert files_with_key() == []


@pytest.mark.parametrize(
    "kwargs",
    [f"{{api_key: {KEY}}}", f"{{api_key: {KEY}", f"[{{api_key: {KEY}}}]", f"{{password: {'x' * 40}{KEY}, size: [}}"],
)
def test_an_error_shows_no_credential(kwargs):
    outcome = run_cli(*FIT, "--data.env", "CartPole-v1", "--data.env_kwargs", kwargs)
    assert outcome.status == 2
    assert KEY not in outcome.err


def test_nor_does_the_refusal_of_its_type():
    with pytest.raises(InputError, match="api_key cannot be <secret>"):
        Advised(api_key=918273645)


def test_nor_does_a_traceback():
    def make(token):
        raise ConnectionError(f"{token} was not accepted")

    with pytest.raises(InputError, match="<secret> was not accepted") as raised:
        EnvData(make, env_kwargs={"token": KEY[::-1]}).spaces()
    assert KEY[::-1] not in "".join(traceback.format_exception(raised.value))


def test_text_in_angle_brackets_and_dates_are_stored():
    succeeds(*FIT, *SHOP, "--data.env_kwargs", "{pad: <pad>, start: 2024-05-06}", "--out", "run")
    assert "1.0" in succeeds("test", "--ckpt_path", "run")
    succeeds("fit", "--resume", "run", "--data.steps", 16)
    assert Path("run/episodes.csv").read_text().splitlines()[-1] == "16,1.0,1"
    assert "start: 2024-05-06\n" in Path("run/config.yaml").read_text()
