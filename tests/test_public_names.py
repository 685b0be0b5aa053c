"""The names, arguments and flags that programs may rely on. `python -m tests.test_public_names` pins new ones."""

import inspect
import pkgutil
import re
from pathlib import Path

import gymnasium

import lightning_rl
from lightning_rl import callbacks
from lightning_rl.cli.main import COMMANDS
from lightning_rl.configs import shipped_configs
from lightning_rl.envs.making import OUR_WRAPPERS
from tests.helpers import run_cli

RELEASED = Path(__file__).parent / "released"
NEWEST = RELEASED / "public_names_2.txt"  # each release adds a file, and leaves those of the earlier ones alone
# What the manual names, beyond the two modules' `__all__`.
DOCUMENTED = {
    "lightning_rl:Policy.": "__call__ reset inspect",
    "lightning_rl:Agent.": (
        "policy init_from load_from_checkpoint progress build act update due act_with_memory warm_up "
        "make_encoder make_network adam rmsprop minimize track average coin current optimize "
        "appraise make_mlp make_q_networks save"
    ),
    "lightning_rl:EnvData.": "call set_attr infos",
    "lightning_rl:OnPolicyAgent.": "learn minibatches advantages",
    "lightning_rl.data.datasets:": "read_dataset",
    "lightning_rl.envs.d4rl_scores:": "normalized_score",
    "lightning_rl.envs.multi_norm:": "reward MultiNorm MultiNorm.to_observation MultiNorm.to_state",
    "lightning_rl.envs.four_rooms:": "FourRooms",
    "lightning_rl.envs.four_rooms:FourRooms.": "follow_run walls cells doorways",
    "lightning_rl.experiments.export:": "export_policy",
    "lightning_rl.experiments.report.statistics:": "interquartile_mean probability_of_improvement",
    "lightning_rl.networks.cells:": "Cell",
    "lightning_rl.networks.encoders:": "Apart",
    "lightning_rl.networks.distributions:": "ActionHead",
    "lightning_rl.networks.modes:": "evaluating",
    "lightning_rl.networks.target:": "Target Target.follow",
    "lightning_rl.settings:": "Count Share Positive Schedule",
}


def with_arguments(name, item):
    """An argument that can be given by position is pinned with that position."""
    names = {name}
    is_made_by_users = inspect.isclass(item) and not issubclass(item, Exception | lightning_rl.Policy)
    if is_made_by_users or inspect.isfunction(item) or inspect.ismethod(item):
        for place, argument in enumerate(inspect.signature(item).parameters.values()):
            by_position = argument.kind is argument.POSITIONAL_OR_KEYWORD
            names.add(f"{name}({place}: {argument.name})" if by_position else f"{name}({argument.name})")
    return names


def public_names():
    paths = [f"{module.__name__}:{name}" for module in (lightning_rl, callbacks) for name in module.__all__]
    paths += [prefix + name for prefix, names in DOCUMENTED.items() for name in names.split()]
    items = {path.replace(":", "."): pkgutil.resolve_name(path) for path in paths}
    items |= {f"wrapper {name}": kind for name, kind in OUR_WRAPPERS.items()}
    names = {name for path, item in items.items() for name in with_arguments(path, item)}
    names |= {f"config {name}" for name in shipped_configs()}
    names |= {f"env {name}" for name in gymnasium.registry if name.startswith("lightning_rl/")}
    for command in COMMANDS:
        flags = re.findall(r"^  (?:-\w[^,\n]*, )?(--\w+)(?![\w.])", run_cli(command, "--help").out, re.MULTILINE)
        names |= {f"lightning-rl {command} {flag}" for flag in flags}
    return names


def pinned(files):
    return {name for path in files for name in path.read_text().splitlines()}


def test_no_public_name_has_gone_and_each_new_one_is_pinned():
    assert sorted(public_names()) == sorted(pinned(RELEASED.glob("public_names*.txt")))


if __name__ == "__main__":
    earlier = pinned(set(RELEASED.glob("public_names*.txt")) - {NEWEST})
    NEWEST.write_text("".join(f"{name}\n" for name in sorted(public_names() - earlier)))
