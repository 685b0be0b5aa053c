"""Reading YAML as people write it, and writing it so that it reads back the same."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.files import reason_of
from lightning_rl.utils.plain_values import as_date

MOST_BYTES = 500_000  # these already take seconds to parse
MOST_ALIASED_VALUES = 10_000  # nested aliases can make a few lines expand without end
DEEPEST_NESTING = 32  # far below Python's recursion limit, which the code that walks a config would meet

# YAML 1.1 reads 1e6, 3e-4 and -.5 as text. Here they are numbers, and whole ones with an exponent are counts.
EXPONENT = re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$")
_SIGNED_FRACTION = re.compile(r"^[-+]\.\d+$")
_LEADING_ZERO = re.compile(r"^[-+]?0[\d_]+$")
_PYTHON_WORD = re.compile(r"^(None|-?inf|nan)$")
_SWITCH_WORDS = ("yes", "no", "on", "off")
_TEXT, _NULL, _TRUTH, _INTEGER, _FLOAT = (
    f"tag:yaml.org,2002:{name}" for name in ("str", "null", "bool", "int", "float")
)

# What a word means depends on the setting that it stands in.
_NAMES = {"columns", "log_info"}
_LABELS = "action_choices"
_UNTYPED = {"env_kwargs", "eval_env_kwargs", "eval_scenarios", "wrappers"}  # passed on unchecked
_SECTIONS = ("model", "data", "trainer")
_LISTS = ("wrappers", "log_info")


class ConfigLoader(yaml.SafeLoader):
    """YAML 1.1, less the rules by which a value is read as another, and with limits on its size."""

    aliases = 0
    depth = 0
    place: tuple[str, ...] = ()  # the keys that the whole text stands under

    def get_single_data(self) -> Any:
        try:
            return super().get_single_data()
        except (ValueError, OverflowError) as error:  # as from the escape of a character that does not exist
            raise yaml.YAMLError(f"at line {self.line + 1}, {error}.") from error

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent) and (target := self.anchors.get(event.anchor or "")):
            if target.end_mark is None:
                raise _fault(event, f"the alias *{event.anchor} stands inside the value that it names")
            self.aliases += _size(target, MOST_ALIASED_VALUES)
            if self.aliases > MOST_ALIASED_VALUES:
                raise yaml.YAMLError("its aliases expand to too many values")
        self.depth += 1
        _require_shallow(event, self.depth)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        _settle_meaning(node, self.place)
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError) as error:  # PyYAML lets these through
            kind = node.tag.rpartition(":")[2].replace("timestamp", "date")
            raise _fault(node, f"{node.value:.40} is not a valid {kind}; if it is text, put it in quotes") from error


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_str(text) if (date := as_date(text)) is text else self.represent_data(date)


def _fault(where: Any, reason: str) -> yaml.YAMLError:
    return yaml.YAMLError(f"at line {where.start_mark.line + 1}, {reason}.")


def _require_shallow(where: Any, depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise _fault(where, f"values are nested more than {DEEPEST_NESTING} deep")


def _size(node: Any, limit: int) -> int:
    waiting, size = [node], 0
    while waiting and size <= limit:
        item, size = waiting.pop(), size + 1
        children = item if isinstance(item, tuple) else getattr(item, "value", ())
        waiting += [] if isinstance(children, str) else children
    return size


def _settle_meaning(node: yaml.Node, place: tuple[str, ...]) -> None:
    _require_shallow(node, len(place))  # once more, because aliases and dotted keys can stack shallow values
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _settle_meaning(item, (*place, "item"))
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key must be a name, not a list or a mapping")
            name, line = key.value, key.start_mark.line + 1
            if name in lines:
                raise yaml.YAMLError(f"the key {name!r} is given twice, on lines {lines[name]} and {line}")
            lines[name] = line
            if name.lower() in _SWITCH_WORDS:
                key.tag = _TEXT
            _settle_scalar(key, ())
            _settle_meaning(value, (*place, *name.split(".")))
        node.value = [(key, value) for key, value in node.value if (key.value, value.tag) != ("init_args", _NULL)]
    elif isinstance(node, yaml.ScalarNode):
        _settle_scalar(node, place)


def _settle_scalar(node: yaml.ScalarNode, place: tuple[str, ...]) -> None:
    if node.style or node.tag == _NULL:
        return
    text, untyped = node.value, bool(_UNTYPED.intersection(place))
    is_switch = node.tag == _TRUTH and text.lower() in _SWITCH_WORDS
    is_name = (_NAMES.intersection(place) and not untyped) or (is_switch and _LABELS in place[:-1])
    is_time = node.tag in (_INTEGER, _FLOAT) and ":" in text  # YAML 1.1 would read 1:30 as 90
    if is_name or is_time:
        node.tag = _TEXT
    elif node.tag == _INTEGER and _LEADING_ZERO.match(text):  # and 0100 as 64
        node.value = re.sub(r"^([-+]?)[0_]*(?=\d)", r"\1", text)
        _warn(place, f"{text} is read as the decimal number {node.value}. If it is text, put it in quotes.")
    elif untyped and _LEADING_ZERO.match(text):  # such as 08, which stored configs hold as text without quotes
        _warn(place, f"{text} is read as text. If it is a number, leave out the leading zero.")
    elif untyped and is_switch:
        meaning = str(text.lower() in ("yes", "on")).lower()
        _warn(place, f"{text} is read as {meaning}. Write {meaning} if you mean that, or '{text}' for the text.")
    elif untyped and _PYTHON_WORD.match(text):
        spelling = "null" if text == "None" else re.sub(r"\b(?=\w)", ".", text)
        _warn(place, f"{text} is read as text. Write {spelling} for Python's {text}, or '{text}' for the text.")


def _warn(place: tuple[str, ...], message: str) -> None:
    setting = ".".join(key for key in place if key not in ("init_args", "item"))
    warnings.warn(f"In {setting}, {message}" if setting else message, stacklevel=1)


def _construct_exponent(loader: ConfigLoader, node: yaml.ScalarNode) -> float:
    number = float(node.value.replace("_", ""))
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


_Dumper.add_representer(str, _Dumper.represent_text)
ConfigLoader.add_constructor("!exponent", _construct_exponent)
for _kind in (ConfigLoader, _Dumper):  # the dumper puts text in quotes where a resolver would claim it
    _kind.add_implicit_resolver("!exponent", EXPONENT, list("-+.0123456789"))
    _kind.add_implicit_resolver(_FLOAT, _SIGNED_FRACTION, list("-+"))
_Dumper.add_implicit_resolver("!doubtful", _LEADING_ZERO, list("-+0"))
_Dumper.add_implicit_resolver("!doubtful", _PYTHON_WORD, list("-Nin"))


def parse_yaml(text: str | bytes, option: str = "") -> Any:
    """`option`, such as `data.columns`, is the setting whose value the text is. Raises only `yaml.YAMLError`."""
    loader = ConfigLoader(text)
    loader.place = tuple(option.split(".")) if option else ()
    return loader.get_single_data()


def dump_yaml(content: Any, *, one_line: bool = False) -> str:
    return yaml.dump(
        content, None, _Dumper, default_flow_style=one_line, width=10**9, sort_keys=False, allow_unicode=True
    )


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turns a failure to read YAML into one line that names its source."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {source}: {reason_of(error)}.") from error
    except yaml.YAMLError as error:
        lines = re.sub(r'in "<\w+ string>", ', "at ", str(error)).splitlines()
        reason = " ".join(line.strip() for line in lines if line[:4].strip())  # a quoted piece may hold a password
        raise InputError(f"Cannot read {source}: {reason}") from error


def parse_config(text: str | bytes, source: object) -> dict[str, Any]:
    """Keys and values. A section with nothing under it, as when all its lines are commented out, is left out."""
    with reading(source):
        content = parse_yaml(text)
    if not isinstance(content, dict):
        raise InputError(f"{source} must hold keys and values, such as `model:` and `data:`.")
    data = content.get("data")
    for settings in (data, data.get("init_args")) if isinstance(data, dict) else ():
        if isinstance(settings, dict):
            settings.update({name: [] for name in _LISTS if settings.get(name, []) is None})
    return {key: value for key, value in content.items() if value is not None or key not in _SECTIONS}


def read_yaml(path: Path, *, most_bytes: int | None = MOST_BYTES) -> dict[str, Any]:
    with reading(path):
        if most_bytes and (size := path.stat().st_size) > most_bytes:
            raise InputError(
                f"{path} has {size:,} bytes, and a config may have {most_bytes:,}. Keep data in a file of its own: "
                "a log goes to --data.dataset, and an env can take a path among its env_kwargs."
            )
        return parse_config(path.read_bytes(), path)  # from bytes, PyYAML follows a byte-order mark
