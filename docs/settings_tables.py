"""Gives each algorithm in the API reference one table of all its settings, as `--model.help` lists them.

The source alone would not show them: they come from its parents and its parts, less those that it drops.
"""

import json
from typing import Any

import griffe

from lightning_rl import exports
from lightning_rl.cli.parsing import describe_settings


def table(kind: type[exports.Agent]) -> str:
    lines = ["| Setting | Default | Meaning |", "|---|---|---|"]
    defaults = kind.default_settings()
    for name, text in sorted(describe_settings(kind).items()):
        default = "`" + json.dumps(defaults[name]).replace('"', "") + "`"
        if kind.is_automatic(name):
            default = f"`auto`, from {default}"
        lines.append(f"| `{name}` | {default} | {' '.join(text.split())} |")
    return "\n".join(lines)


class SettingsTables(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        kind = getattr(exports, cls.name, None)
        has_table = isinstance(kind, type) and issubclass(kind, exports.Agent) and kind is not exports.Agent
        if has_table:
            cls.docstring.value += f"\n\n{table(kind)}"
        if has_table or cls.path.startswith("lightning_rl.algorithms."):
            for name, member in list(cls.members.items()):
                if member.is_attribute:  # or its text would stand twice
                    cls.del_member(name)
