"""Putting a log's columns in the order in which a policy learned them."""

from collections.abc import Mapping

from lightning_rl.utils.errors import InputError
from lightning_rl.utils.messages import log

Roles = Mapping[str, list[str]]


def in_learned_order(found: Roles, learned: Roles) -> dict[str, list[str]]:
    """What to change in the `columns` option. Names that are all new say nothing of the order, which then stays."""
    changes = {}
    for role, wanted in learned.items():
        names = found.get(role, [])
        known = {name.lower(): at for at, name in enumerate(names)} | {name: at for at, name in enumerate(names)}
        places = [at for name in wanted if (at := known.get(name, known.get(name.lower()))) is not None]
        if not places or ([names[at] for at in places] == names and len(names) == len(wanted)):
            continue
        if len(places) < len(wanted):
            raise InputError(
                f"The policy's {role} are the columns {wanted}, but the log's are {names}. Name the same ones in the "
                "columns option, in any order."
            )
        log.info(f"The log's {role} are read as the policy learned them: {', '.join(wanted)}.")
        for each in (role, f"next_{role}"):
            if len(found.get(each, ())) == len(names):
                changes[each] = [found[each][at] for at in places]
    return changes
