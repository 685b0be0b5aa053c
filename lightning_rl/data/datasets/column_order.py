"""Putting a log's columns in the order in which a policy learned them."""

from collections.abc import Mapping

from lightning_rl.data.datasets.columns import Columns
from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

Roles = Mapping[str, list[str]]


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
