"""Which of a source's columns or keys play which role, and in what order."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from lightning_rl.envs.masks import TURN_OFF
from lightning_rl.utils.errors import InputError, suggest
from lightning_rl.utils.messages import log

Columns = Mapping[str, str | list[str]]

REQUIRED = ("observations", "actions", "rewards")
FLAGS = ("terminals", "timeouts")
MASKS = ("action_masks", "next_action_masks")
MASK_COLUMNS, ANY_MASKS = "action_mask*", "action_mask*, if any"
TRUTHS = (*FLAGS, *MASKS)
ROLES = (*REQUIRED, "next_observations", *FLAGS, "episode", "time", "costs", "categories", *MASKS)
_ONLY_IF_NAMED = ("time", "costs", "categories", "action_masks")  # logs often have such a column for another purpose

Roles = Mapping[str, list[str]]


def resolve_columns(columns: Columns, available: Sequence[str]) -> dict[str, list[str]]:
    """The names in each role. A role is left out if nothing is known of it, and empty if the user says it is absent."""
    for role in columns:
        if role not in ROLES:
            raise InputError(f"columns has no role {role!r}; the roles are {', '.join(ROLES)}.{suggest(role, ROLES)}")
    if columns.get("costs") and columns.get("rewards"):
        raise InputError("columns names both rewards and costs. Give one: a cost is read as a negative reward.")
    if columns.get("action_masks") == ANY_MASKS:
        columns = {**columns, "action_masks": [name for name in available if fnmatchcase(name, MASK_COLUMNS)]}
    resolved = {}
    for role in ROLES:
        if (role == "rewards" and columns.get("costs")) or (role in MASKS and not columns.get("action_masks")):
            continue
        if role in columns or role in REQUIRED or (role in map(str.lower, available) and role not in _ONLY_IF_NAMED):
            wanted = columns.get(role, role)
            patterns = wanted if isinstance(wanted, list | tuple) else [wanted]
            resolved[role] = [name for pattern in patterns for name in _match(str(pattern), role, available)]
            if role in REQUIRED and not resolved[role]:
                raise InputError(f"columns names nothing for {role}.")
    for name in resolved.get("categories", ()):
        if name in resolved["actions"] and name not in resolved["observations"]:
            raise InputError(f"categories are observed, but {name!r} holds the actions. For those, set action_choices.")
        if name not in resolved["observations"] and name not in resolved.get("next_observations", ()):
            resolved["observations"].append(name)
    return resolved


def _match(pattern: str, role: str, available: Sequence[str]) -> list[str]:
    spellings = {name for name in available if name.lower() == pattern.lower()}
    if pattern in spellings or len(spellings) == 1:  # case matters only where it tells two columns apart
        names = [pattern] if pattern in spellings else list(spellings)
    else:
        names = [name for name in available if fnmatchcase(name, pattern)]
    if not names:
        found = ", ".join(map(repr, available[:30])) + (", ..." if len(available) > 30 else "")
        raise InputError(
            f"There is no {pattern!r} to read {role} from; found {found or 'nothing'}."
            f"{suggest(pattern, available)} The columns option says which names to use."
            + (" It takes costs in place of rewards, if lower is better." if role == "rewards" else "")
            + (f" {TURN_OFF}." if role in MASKS else "")
        )
    for name in names:
        if available.count(name) > 1:
            raise InputError(f"More than one column is called {name!r}. Rename all but one.")
    return names


def in_learned_order(found: Roles, learned: Roles, option: Columns) -> dict[str, list[str]]:
    """What to change in the `columns` option. Names that are all new go by order, if the option lists them."""
    changes = {}
    for role, wanted in learned.items():
        names = found.get(role, [])
        known = {name.lower(): at for at, name in enumerate(names)} | {name: at for at, name in enumerate(names)}
        places = [at for name in wanted if (at := known.get(name, known.get(name.lower()))) is not None]
        if (len(names) < 2 and not places) or ([names[at] for at in places] == names and len(names) == len(wanted)):
            continue
        if not places and len(listed := option.get(role, "")) == len(names) and not isinstance(listed, str):
            log.info(f"The log's {role} {', '.join(names)} stand for the policy's {', '.join(wanted)}, in that order.")
            continue
        if len(places) < len(wanted):
            raise InputError(
                f"The policy's {role} are the columns {wanted}, but the log's are {names}. Name the same ones in the "
                "columns option, in any order. If all have other names, list those in the policy's order."
            )
        log.info(f"The log's {role} are read as the policy learned them: {', '.join(wanted)}.")
        for each in (role, f"next_{role}"):
            if len(found.get(each, ())) == len(names):
                changes[each] = [found[each][at] for at in places]
    return changes
