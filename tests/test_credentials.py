"""Credentials stay out of all that a run writes or prints, and can be given again."""

import datetime
import traceback
import zipfile
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from lightning.pytorch.loggers import CSVLogger

from lightning_rl import PPO, EnvData, InputError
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
        self.is_open = given in (
            {"api_key": KEY, "db": {"url": URL, "pool": 2}, "max_tokens": 5},
            {"pad": "<pad>", "start": datetime.date(2024, 5, 6)},
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.low, float(self.is_open), True, False, {}


class Signed(gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env, token):
        gym.utils.RecordConstructorArgs.__init__(self, token=token)
        super().__init__(env)
        assert token == KEY


class Tracker(CSVLogger):
    def __init__(self, save_dir: str = "tracked", uri: str = f"https://me:{KEY}@tracker"):
        assert KEY in uri
        super().__init__(save_dir)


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
    assert plain(given) == given


def test_nothing_holds_a_credential_and_each_command_takes_it_again():
    succeeds(*FIT, *SHOP, "--data.env_kwargs", KWARGS, "--data.wrappers", WRAPPERS, "--out", "run")
    for command in (["test", "--ckpt_path", "run"], ["fit", "--resume", "run"]):
        refusal = run_cli(*command)
        assert refusal.status == 2
        assert """--data.env_kwargs '{"api_key": "<secret>", "db": {"url": """ in refusal.err
    again = ["--data.env_kwargs", f"{{db: {{url: '{URL}'}}}}", "--data.env_kwargs.api_key", KEY]
    assert '{"token": "<secret>"}' in run_cli("test", "--ckpt_path", "run", *again).err
    again += ["--data.wrappers", WRAPPERS]
    assert "1.0" in succeeds("test", "--ckpt_path", "run", *again)
    succeeds("fit", "--resume", "run", "--data.steps", 16, *again)
    assert Path("run/episodes.csv").read_text().splitlines()[-1] == "16,1.0,1"
    succeeds("compare", "run", "random", "--episodes", 2, "--out", "compared", *again)
    succeeds("record", "--ckpt_path", "run", "--episodes", 1, "--out", "recorded", *again)
    succeeds("export", "--ckpt_path", "run", "--out", "policy.pt2")
    assert files_with_key() == []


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


@pytest.mark.parametrize("kwargs", [f"{{api_key: {KEY}}}", f"{{api_key: {KEY}", f"[{{api_key: {KEY}}}]"])
def test_an_error_shows_no_credential(kwargs):
    outcome = run_cli(*FIT, "--data.env", "CartPole-v1", "--data.env_kwargs", kwargs)
    assert outcome.status == 2
    assert KEY not in outcome.err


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
