"""Reading YAML as people write it, and writing it so that it reads back the same."""

import re
from pathlib import Path
from typing import Any

import yaml

from lightning_rl.utils.errors import InputError

MOST_ALIASED_VALUES = 10_000  # nested aliases can make a few lines expand without end


class _Loader(yaml.SafeLoader):
    aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            target = self.anchors.get(self.peek_event().anchor)
            self.aliases += _size(target, MOST_ALIASED_VALUES)
            if self.aliases > MOST_ALIASED_VALUES:
                raise yaml.YAMLError("its aliases expand to too many values")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise yaml.YAMLError(f"the key {name!r} is given twice, on lines {lines[name]} and {line}")
            lines[name] = line
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _size(node: Any, limit: int) -> int:
    waiting, size = [node], 0
    while waiting and size <= limit:
        item, size = waiting.pop(), size + 1
        children = item if isinstance(item, tuple) else getattr(item, "value", ())
        waiting += [] if isinstance(children, str) else children
    return size


def _construct_exponent(loader: _Loader, node: yaml.ScalarNode) -> float:
    number = float(node.value.replace("_", ""))
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


# YAML 1.1 reads 1e6 and 3e-4 as text. Here they are numbers, and whole ones are counts.
EXPONENT = re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")
_Loader.add_implicit_resolver("!exponent", EXPONENT, list("-+.0123456789"))
_Dumper.add_implicit_resolver("!exponent", EXPONENT, list("-+.0123456789"))  # so that such text is written in quotes
_Loader.add_constructor("!exponent", _construct_exponent)


def parse_yaml(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)


def dump_yaml(content: Any, *, one_line: bool = False) -> str:
    return yaml.dump(
        content, None, _Dumper, default_flow_style=one_line, width=10**9, sort_keys=False, allow_unicode=True
    )


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = parse_yaml(path.read_bytes())  # from bytes, PyYAML follows a byte-order mark
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        reason = " ".join(
            line.strip()
            for line in str(error).replace('in "<byte string>", ', "at ").splitlines()
            if line.strip() != "^"
        )
        raise InputError(f"Cannot read {path}: {reason}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as `model:` and `data:`.")
    return content
