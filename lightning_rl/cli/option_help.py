"""Gives `--model.help` and `--data.help` the text under each setting in the source."""

import ast
import inspect
import textwrap
from itertools import pairwise

from lightning_rl import exports
from lightning_rl.agent.parts.part import Part
from lightning_rl.utils.settings import Configurable


def _own_descriptions(kind: type) -> dict[str, str]:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(setting.target): str(text.value.value)
        for setting, text in pairwise(definition.body)
        if isinstance(setting, ast.AnnAssign) and isinstance(text, ast.Expr) and isinstance(text.value, ast.Constant)
    }


def describe_settings(kind: type[Configurable]) -> dict[str, str]:
    """A subclass that only changes a default inherits its parent's text."""
    texts: dict[str, str] = {}
    for parent in (parent for each in (*kind.parts, kind) for parent in reversed(each.__mro__)):
        if issubclass(parent, Configurable | Part):
            texts |= _own_descriptions(parent)
    return {name: texts[name] for name in kind.setting_types}


def document_settings() -> None:
    for kind in vars(exports).values():
        if isinstance(kind, type) and issubclass(kind, Configurable):
            lines = "".join(f"    {name}: {text}\n" for name, text in describe_settings(kind).items())
            kind.__init__.__doc__ = f"{kind.__doc__}\n\nArgs:\n{lines}"
