"""Which entries of a run's config make it a method of its own."""

import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from lightning_rl.runs.config import settings_in

# Where a run is kept and how it is watched. Any other key, known or not, keeps runs apart.
BOOKKEEPING = (
    "seed_everything",
    "data.seed",
    "model.seed",
    "out",
    "config",
    "resume",
    "ckpt_path",
    "checkpoint_every",
    "checkpoint_buffer",
    "video",
    "data.subprocesses",
    "trainer.default_root_dir",
    "trainer.logger*",
    "trainer.log_every_n_steps",
    "trainer.enable_*",
    "trainer.profiler*",
    "trainer.callbacks.*.dirpath",
)
# Settings that can change what a return means.
ENV_SETTINGS = ("data.env_module", "data.env_kwargs", "data.wrappers", "data.max_episode_steps")
# Settings that evaluate on something other than what the run trains on.
HELD_OUT_SETTINGS = ("data.eval_env", "data.eval_env_kwargs", "data.eval_scenarios")


def flatten_settings(config: dict[str, Any]) -> dict[str, str]:
    """Settings under their command-line names, such as {"model.lr": "0.001"}, less the seed and the bookkeeping."""
    return {
        name: value
        for name, value in _leaves(config, ())
        if not any(fnmatchcase(name, pattern) for pattern in BOOKKEEPING)
    }


def env_terms(config: dict[str, Any], *, evaluation: bool) -> dict[str, str]:
    """What decides a return's meaning, in training or in evaluation. Runs that differ in it are not ranked together."""
    data = settings_in(config, "data")
    terms = {name: data.get(name) for name in ("env", "env_kwargs", "max_episode_steps", "cost_limits", "opponents")}
    if evaluation:
        fixed = [each for each in terms.pop("opponents") or () if each != "past"]
        terms["eval_opponents"] = data.get("eval_opponents") or fixed or None
        own = {name: data.get(f"eval_{name}") for name in ("env", "env_kwargs")}
        terms |= {name: value for name, value in own.items() if value is not None}
        if scenarios := data.get("eval_scenarios"):  # too many to spell out
            terms["eval_scenarios"] = f"{len(scenarios)} (#{zlib.crc32(str(scenarios).encode()):x})"
    # A Gymnasium id is one env, with or without its module.
    terms["env"] = re.sub(r".*:(?=.*-v\d+$)", "", str(terms["env"]))
    terms["wrappers"] = [each for each in data.get("wrappers") or () if not _keeps_returns(each)] or None
    return dict(_leaves(terms, ()))


def differing_names(terms: Sequence[dict[str, str]]) -> list[str]:
    return sorted(name for name in set().union(*terms) if len({each.get(name) for each in terms}) > 1)


def differing_terms(terms: Sequence[dict[str, str]]) -> list[str]:
    """For each, the terms that not all share, as text."""
    names = differing_names(terms)
    return [", ".join(f"{name}={each.get(name, 'unset')}" for name in names) for each in terms]


def _keeps_returns(wrapper: Any) -> bool:
    """Gymnasium's names and ours say so, where a wrapper changes only what the agent sees or how it acts."""
    names = wrapper if isinstance(wrapper, dict) else [wrapper]
    return all(re.fullmatch(r"\w+(Observation|Action)", str(name)) for name in names)


def recorded_settings(config: dict[str, Any]) -> frozenset[str]:
    """The names of the model's and the data's settings in a config, also those that are None."""
    return frozenset(f"{part}.{name}" for part in ("model", "data") for name in settings_in(config, part))


def flatten_defaults(defaults: dict[str, dict[str, Any]], names: Collection[str]) -> dict[str, str]:
    """What a run counts as having for these settings, which are newer than it is."""
    return flatten_settings(
        {
            part: {name: value for name, value in values.items() if f"{part}.{name}" in names}
            for part, values in defaults.items()
        }
    )


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, path if key == "init_args" else (*path, str(key)))
    elif value is not None:
        text = _spell(value)
        if path[-1:] == ("class_path",) and text.startswith("lightning_rl."):
            text = "lightning_rl." + text.rpartition(".")[2]  # one class, by whichever module it is imported
        yield ".".join(path), text


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
