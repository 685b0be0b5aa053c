"""Settings declared as annotated class attributes, checked on construction and saved as plain values."""

import inspect
import sys
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, NotRequired, TypeVar, cast, dataclass_transform

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.other_names import suggest_setting
from lightning_rl.utils.plain_values import expanded, plain


def _refuse_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


_Number = BeforeValidator(_refuse_truth_value)
Count = Annotated[int, Field(ge=1, le=10**15), _Number]
CountOrZero = Annotated[int, Field(ge=0, le=10**15), _Number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _Number]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _Number]
Real = Annotated[float, Field(allow_inf_nan=False), _Number]
Share = Annotated[float, Field(ge=0, le=1), _Number]
Rate = Annotated[float, Field(gt=0, le=1), _Number]
Width = Annotated[int, Field(ge=1, le=2**15), _Number]
Widths = tuple[Width, ...]


@with_config(ConfigDict(extra="forbid"))
class Linear(TypedDict):
    """A straight line from `start` to `end`, over a `share` of the budget (all of it by default) or `steps` steps.

    With `shape: cosine`, it is half a cosine wave between the same ends.
    """

    start: NonNegative
    end: NonNegative
    share: NotRequired[Rate]
    steps: NotRequired[Count]
    shape: NotRequired[Literal["linear", "cosine"]]


AUTO = "auto"
Value = TypeVar("Value")
SCHEDULED = object()
Schedule = Annotated[NonNegative | Linear, SCHEDULED]
ShareSchedule = Annotated[Share | Linear, SCHEDULED]


def _is_scheduled(hint: Any) -> bool:
    return hint is SCHEDULED or any(map(_is_scheduled, typing.get_args(hint)))


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(tuple[hint], config=ConfigDict(arbitrary_types_allowed=True))


def checked(name: str, value: Any, hint: Any) -> Any:
    """Convert `value` to the type `hint`, so that 1e6 is a count, or say what is wrong with it."""
    try:
        return _adapter(hint).validate_python((value,))[0]
    except ValidationError as error:
        problems = error.errors()
    # A union reports once per member; the member that got furthest has the useful complaint.
    problem = max(problems, key=lambda found: (not found["type"].endswith(("_type", "_of")), len(found["loc"])))
    key = problem["loc"][-1]
    where = f" ({key})" if isinstance(value, Mapping) and len(problem["loc"]) > 2 else ""
    reason = problem["msg"].removeprefix("Input ").removeprefix("Value error, ").replace("tuple", "list")
    if _is_scheduled(hint) and problem["type"] in ("float_type", "float_parsing") and not isinstance(value, Mapping):
        reason = "should be a number, or a schedule such as {'start': 1e-3, 'end': 0}"
    raise InputError(f"{name} cannot be {value!r}: {reason[0].lower()}{reason[1:]}{where}.")


def class_path(kind: type) -> str:
    """As a config file names the class. Ours go by their public names, so that their files are free to move."""
    package = sys.modules["lightning_rl"]
    is_ours = kind.__name__ in package.__all__ and getattr(package, kind.__name__) is kind
    return f"{'lightning_rl' if is_ours else kind.__module__}.{kind.__name__}"


class Setting:
    """Holds a setting's default. An instance's own value shadows it, so it runs only while reads are being noted."""

    def __init__(self, name: str, default: Any) -> None:
        self.name, self.default = name, default

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is not None and self.name in (unread := vars(instance).get("_unread", ())):
            return vars(instance).setdefault(self.name, unread.pop(self.name))
        if self.default is inspect.Parameter.empty:
            raise AttributeError(self.name)
        return self.default


class Automatic(Setting):
    """Its default is for one env. The constructor's is `auto`, to tell it from the same value when given."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


def auto(for_one_env: Value) -> Value:
    """A setting's default that follows the number of envs. A plain default stays as it is."""
    return cast(Value, Automatic("", for_one_env))


def _declared(kinds: Iterable[type]) -> dict[str, Any]:
    """The types of the settings of these parts."""
    hints = (typing.get_type_hints(kind, include_extras=True) for kind in kinds)
    return {name: hint for each in hints for name, hint in each.items() if typing.get_origin(hint) is not ClassVar}


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable:
    """Gives each subclass a constructor that takes its annotated attributes, and those of its parents.

    Unlike a dataclass it runs the constructor of a Lightning base class first, and a variant can drop settings.
    """

    setting_types: ClassVar[dict[str, Any]] = {}
    dropped_settings: ClassVar[tuple[str, ...]] = ()
    parts: ClassVar[tuple[Any, ...]] = ()  # further classes, whose annotated attributes are settings of this one
    positional_settings: ClassVar[tuple[str, ...]] = ()
    former_defaults: ClassVar[dict[str, Any]] = {}  # what earlier releases did, which the runs that they stored keep
    automatic_settings: ClassVar[set[str]]  # of each instance: those that the user has left at `auto`

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            raise TypeError(f"{cls.__name__} must declare its settings as annotated class attributes, not in __init__.")
        hints = _declared(cls.parts)
        unlisted = _declared(part for parent in cls.__mro__ for part in vars(parent).get("parts", ())).keys() - hints
        dropped: dict[str, type] = {}  # by whom; a descendant that declares one again takes it back
        for parent in reversed(cls.__mro__):
            if issubclass(parent, Configurable):
                hints |= (own := inspect.get_annotations(parent, eval_str=True))
                dropped |= dict.fromkeys(vars(parent).get("dropped_settings", ()), parent)
                dropped = {name: by for name, by in dropped.items() if not (name in own and issubclass(parent, by))}
        cls.setting_types = {
            name: hint
            for name, hint in hints.items()
            if typing.get_origin(hint) is not ClassVar and name not in dropped and name not in unlisted
        }
        for name in cls.setting_types:
            of_part = next((getattr(part, name) for part in cls.parts if hasattr(part, name)), inspect.Parameter.empty)
            if not isinstance(default := inspect.getattr_static(cls, name, of_part), Setting):
                setattr(cls, name, Setting(name, default))
        signature = inspect.Signature(cls._constructor_parameters())

        def construct(self: Configurable, *args: Any, **given: Any) -> None:
            known = cls.setting_types
            if unknown := [f"{name!r}.{suggest_setting(name, known)}" for name in given if name not in known]:
                raise InputError(f"{cls.__name__} has no option {' Nor has it '.join(unknown)}")
            if args and not cls.positional_settings:
                raise InputError(f"{cls.__name__} takes only settings, each by its name. An env goes to EnvData.")
            bound = signature.bind(self, *args, **given)
            bound.apply_defaults()
            super().__init__()
            vars(self).update(_written={}, _unread={}, automatic_settings=set())
            for name, hint in cls.setting_types.items():
                argument = bound.arguments[name]
                if cls.is_automatic(name) and isinstance(argument, str) and argument == AUTO:
                    argument = getattr(cls, name)
                    self.automatic_settings.add(name)
                is_setting = hint is not Any or isinstance(argument, str)  # else it may be a whole dataset
                plain(is_setting and argument, name, arrays=False)  # from now on, no message shows a credential in it
                value = written = checked(name, argument, hint)
                if is_setting:
                    value = expanded(written, name)
                    vars(self)["_written"][name] = (written, value)
                # Straight into __dict__, so that a module given as a setting does not become a submodule.
                vars(self)[name] = value
            self._finish_construction()

        construct.__signature__ = signature  # type: ignore[attr-defined]
        construct.__annotations__ = {}
        construct.__name__, construct.__qualname__ = "__init__", f"{cls.__qualname__}.__init__"
        cls.__init__ = construct  # type: ignore[assignment]

    @classmethod
    def _constructor_parameters(cls) -> list[inspect.Parameter]:
        kind = inspect.Parameter  # all typed Any, so that the command line leaves the checking to `checked`
        keywords = [name for name in cls.setting_types if name not in cls.positional_settings]
        return [
            *(
                kind(name, kind.POSITIONAL_OR_KEYWORD, default=cls._default(name), annotation=Any)
                for name in ("self", *cls.positional_settings)
            ),
            *(kind(name, kind.KEYWORD_ONLY, default=cls._default(name), annotation=Any) for name in keywords),
        ]

    @classmethod
    def _default(cls, name: str) -> Any:
        default = AUTO if cls.is_automatic(name) else getattr(cls, name, inspect.Parameter.empty)
        return list(default) if isinstance(default, tuple) else default  # as YAML would give it back

    @classmethod
    def is_automatic(cls, name: str) -> bool:
        return isinstance(inspect.getattr_static(cls, name, None), Automatic)

    def choose_settings(self, **values: Any) -> None:
        """Set those of these settings that the user has left at `auto`."""
        for name in self.automatic_settings & values.keys():
            self.holder_of(name)[name] = checked(name, values[name], self.setting_types[name])

    def chosen_settings(self) -> dict[str, Any]:
        """Those at `auto` that are not as with one env."""
        values = {name: getattr(self, name) for name in self.setting_types if name in self.automatic_settings}
        return {name: value for name, value in values.items() if value != getattr(type(self), name)}

    def _finish_construction(self) -> None:
        self.__post_init__()

    def __post_init__(self) -> None:
        """Check settings against each other, and make state that needs no spaces."""

    @contextmanager
    def noting_reads(self) -> Iterator[set[str]]:
        """Afterwards, the set holds the settings that were read inside."""
        own, read = vars(self), set[str]()
        names = [name for name in self.setting_types if isinstance(inspect.getattr_static(type(self), name), Setting)]
        hidden = {name: own.pop(name) for name in names if name in own}  # the others are, by an outer call
        own["_unread"] |= hidden
        try:
            yield read
        finally:
            read.update(self.setting_types.keys() - own["_unread"].keys())
            own |= {name: own["_unread"].pop(name) for name in hidden if name not in read}

    def holder_of(self, name: str) -> dict[str, Any]:
        """The dict with this setting's value, for a use that is not to be noted."""
        return vars(self) if name in vars(self) else vars(self)["_unread"]

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        return {name: self.stored(name) for name in self.setting_types}

    def stored(self, name: str) -> Any:
        return plain(self.as_written(name), name)

    def as_written(self, name: str) -> Any:
        """The setting's value, with its references to environment variables left as they were given."""
        written, value = vars(self)["_written"].get(name, (None, None))
        return written if value is (present := self.holder_of(name)[name]) else present

    def config_entry(self) -> dict[str, Any]:
        """As a config file's `model` or `data`."""
        return {"class_path": class_path(type(self)), "init_args": self.settings}

    @classmethod
    def default_settings(cls) -> dict[str, Any]:
        return {name: plain(getattr(cls, name)) for name in cls.setting_types if hasattr(cls, name)}

    @classmethod
    def earlier_settings(cls) -> dict[str, Any]:
        """These stand in for settings that are newer than a stored run."""
        settings: dict[str, Any] = {}
        for parent in reversed(cls.__mro__):  # a subclass that sets its own default has always had it
            own = {name for name in vars(parent) if name in cls.setting_types and hasattr(parent, name)}
            settings |= {name: plain(getattr(parent, name)) for name in own}
            for part in vars(parent).get("parts", ()):
                settings |= {name: value for name, value in part.former_defaults.items() if name in own}
            settings |= vars(parent).get("former_defaults", {})
        return {name: settings[name] for name in cls.setting_types if name in settings}

    @classmethod
    def scheduled_settings(cls) -> list[str]:
        return [name for name, hint in cls.setting_types.items() if _is_scheduled(hint)]


def with_former_defaults(kind: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run names all the settings that there were. It gets the later ones as they then behaved."""
    defaults = kind.default_settings()
    return {name: value for name, value in kind.earlier_settings().items() if value != defaults[name]} | dict(stored)
