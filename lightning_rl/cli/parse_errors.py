"""Turning the parser's errors into one line that names the cause."""

import re

import lightning_rl
from lightning_rl import callbacks, exports
from lightning_rl.core.agent import Agent
from lightning_rl.data.run_data import RunData
from lightning_rl.utils.errors import InputError, LightningRLError, suggest


def explain(error: BaseException, arguments: list[str], options: list[str]) -> LightningRLError:
    """jsonargparse wraps an error once for each level of the config. Find the cause, and suggest a spelling."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, LightningRLError):
            return cause
        cause = cause.__cause__ or cause.__context__
    text = str(error)
    if unknown := re.search(
        r"(?:[Oo]ption|[Kk]ey) '([\w.+-]+)' is not (?:accepted|expected)"
        r"|does not accept (?:option|nested key) '([\w.+-]+)'|[Uu]nrecognized arguments: --([\w.+-]+)",
        text,
    ):
        name = next(group for group in unknown.groups() if group)
        section = re.search(r'Parser key "(model|data)"|--(model|data)', text)
        return _unknown_option(name, (section[1] or section[2]) if section else None, arguments, options)
    if unknown := re.search(r"Expected a dot import path string: (\w+)", text):
        known = [*lightning_rl.ALGORITHMS, "EnvData", "OfflineData", *callbacks.__all__]
        hint = (
            suggest(unknown[1], known)
            or f" The algorithms are {', '.join(lightning_rl.ALGORITHMS)}; name your own as module.Class."
        )
        return InputError(f"There is no model or class {unknown[1]!r}.{hint}")
    if 'Parser key "model"' in text:
        details = re.findall(r"( (?:No module named|module '\S+' has no attribute) '\S+')", text)
        return InputError(
            "`model` needs a `class_path` that names an algorithm, such as PPO or my_file.MyClass, and options "
            f"under `init_args`.{details[-1] if details else ''}"
        )
    return InputError(text)


def _unknown_option(name: str, section: str | None, arguments: list[str], options: list[str]) -> InputError:
    names = re.findall(r"[\w]+", " ".join(arguments))
    chosen = [
        kind
        for word in names
        if isinstance(kind := getattr(exports, word, None), type) and hasattr(kind, "setting_types")
    ]
    models, data = ([kind for kind in chosen if issubclass(kind, base)][-1:] for base in (Agent, RunData))
    known = options + [f"model.{setting}" for kind in models for setting in kind.setting_types]
    known += [f"data.{setting}" for kind in data or [exports.EnvData] for setting in kind.setting_types]
    name = f"{section}.{name}" if section and not name.startswith(f"{section}.") else name
    name = name.replace("init_args.", "")
    if name.startswith("model.") and any(name[6:] in kind.setting_types for kind in models):
        return InputError(f"Name the algorithm before its options: --model {models[0].__name__} --{name} ...")
    if name.removeprefix("data.") in exports.OfflineData.setting_types.keys() - exports.EnvData.setting_types.keys():
        return InputError(f"{name} belongs to OfflineData: put --data OfflineData before it.")
    same_ending = [each for each in known if each.rpartition(".")[2] == name.rpartition(".")[2]]
    return InputError(
        f"There is no option {name!r}.{f' Did you mean {same_ending[0]}?' if same_ending else suggest(name, known)}"
    )
