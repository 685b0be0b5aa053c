"""Each name and flag that the manual shows exists."""

import pkgutil
import re
from fnmatch import fnmatchcase
from functools import cache

import gymnasium

import lightning_rl
from lightning_rl import callbacks
from lightning_rl.cli.main import COMMANDS
from lightning_rl.configs import shipped_configs
from tests.helpers import run_cli
from tests.manual.pages import PAGES, text_of

MANUAL = "\n".join(map(text_of, PAGES))
MODELS = [getattr(lightning_rl, name) for name in lightning_rl.ALGORITHMS]
DATA = [lightning_rl.EnvData, lightning_rl.MultiAgentData, lightning_rl.OfflineData]


def shown(pattern):
    found = set(re.findall(pattern, MANUAL, re.MULTILINE))
    assert found
    return found


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


@cache
def help_of(command):
    return run_cli(command, "--help").out


def test_dotted_names_and_imports():
    imports = shown(r"from (lightning_rl[\w.]*) import ([\w, ]+)")
    names = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    names |= shown(r"\blightning_rl(?:\.\w+)+") | {f"lightning_rl.{name}" for name in shown(r"^::: (callbacks\S+)")}
    assert [name for name in names if not exists(name)] == []


def test_members_in_the_api_reference():
    listed = shown(r"^::: (lightning_rl\S+)\n +options:\s+\{?members: \[([^\]]+)\]")
    names = [f"{owner}.{name}" for owner, members in listed for name in re.findall(r"\w+", members)]
    fields = {f"{owner}.{name}" for owner, _ in listed for name in pkgutil.resolve_name(owner).__annotations__}
    assert [name for name in names if not exists(name) and name not in fields] == []


def test_flags():
    for section, kinds in (("model", MODELS), ("data", DATA)):
        known = {"help", "NAME", "api_key", *(name for kind in kinds for name in kind.setting_types)}
        assert shown(rf"--{section}\.(\w+)") - known <= shown(r"^    (\w+): \w+ = ")  # those of its own examples
    for command, rest in shown(r"lightning-rl (\w+)((?:[^`\n]*\\\n)*[^`\n]*)"):
        passed_on = help_of("fit") if command in ("trials", "tune") else ""
        flags = re.findall(r"(?<= )--\w+(?![\w.])", rest)
        assert command in (*COMMANDS, "COMMAND")
        assert [flag for flag in flags if flag not in help_of(command) + passed_on] == [], command


def test_configs_envs_and_callbacks():
    folders = {name.partition("/")[0] for name in shipped_configs()}
    assert shown(rf"(?:--config|scores.py) ((?:{'|'.join(folders)})/\w+)") <= set(shipped_configs())
    assert shown(r"lightning_rl/[\w-]+-v\d") <= set(gymnasium.registry)
    assert [name for name in callbacks.__all__ if name not in MANUAL] == []


def test_every_shipped_config_has_a_score_or_says_that_it_has_none():
    pages = "".join(text_of(page) for page in PAGES if page.stem in ("results", "papers"))
    shown = re.findall(r"`([\w*]+/[\w*]+)`", pages)
    assert [name for name in shipped_configs() if not any(fnmatchcase(name, each) for each in shown)] == []
