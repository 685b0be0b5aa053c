"""Graphs of code that keeps its state in Python objects, as an env does.

Such code may assign new tensors to its attributes. Those are carried: they go into the graph as columns, and come
back as results. Nothing else in Python may change. A real step shows whether that is so, before anything is recorded.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor

from lightning_rl.compiler.graphs import Graphs
from lightning_rl.compiler.snapshot import Entry, Snapshot
from lightning_rl.compiler.torch_internals import writes_to
from lightning_rl.compiler.tracing import Graph, Untraceable, refuse_recording

MOST_UNSETTLED = 16  # steps in a row; the first few may still fill a cache or a history


class StatefulGraphs:
    """`look` takes a snapshot of the objects. A `moment` is any number that grows with the run."""

    def __init__(self, graphs: Graphs, look: Callable[[], Snapshot]) -> None:
        self.graphs, self._look = graphs, look
        self._now: Snapshot | None = None  # since a step that a graph could have made
        self._carried: list[str] = []
        self._unsettled = 0

    @property
    def is_ready(self) -> bool:
        return self._now is not None and self.graphs.failure is None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around one real step."""
        before = self._snapshot()
        yield
        if before is None or (after := self._snapshot()) is None:
            return
        changes = before.changes(after)
        if name := next((path for path in changes if not _is_replaced(before.get(path), after.get(path))), None):
            self._now, self._unsettled = None, self._unsettled + 1
            if self._unsettled >= MOST_UNSETTLED:
                self.graphs.give_up(f"each step changes {name} in Python")
            return
        # A history may start as one tensor many times over, and change in only one place at first.
        replaced = {id(before[path].value) for path in changes}
        carried = [path for path, each in before.items() if id(each.value) in replaced and each.holder is not None]
        if self._now is None or not set(carried) <= set(self._carried):
            self.graphs.forget()
            self._carried = carried
        self._now, self._unsettled = after, 0
        if shared := _shared_and_written(before, after, self._carried):
            self.graphs.give_up(f"{' and '.join(shared[:2])} share memory, which is assigned anew and also written to")

    def catch_up(self, moment: int) -> None:
        """Call it whenever other code has run. It must also follow eager steps that were not watched."""
        self.graphs.drop_outdated(moment, modes=False)
        if (before := self._now) is None or (now := self._snapshot()) is None:
            return
        self._now = now
        for path in before.changes(now):
            if not (path in self._carried and _is_replaced(before.get(path), now.get(path))):
                self._now = None
                self.graphs.outdate(moment, path)
                break

    def run(self, key: Hashable, function: Graph, columns: Sequence[Tensor]) -> Sequence[Tensor]:
        """Once it `is_ready`."""
        now, paths = self._now, self._carried
        assert now is not None
        places, count = [(now[path].holder, now[path].key) for path in paths], len(paths)

        def carrying(*inputs: Tensor) -> list[Tensor]:
            if self.graphs.failure is not None:
                return list(function(*inputs[count:]))
            before = self._look()
            try:
                for (holder, name), tensor in zip(places, inputs, strict=False):
                    holder[name] = tensor.clone()  # results may share memory, and it may write to these
                results, after = function(*inputs[count:]), self._look()
            finally:
                before.put_back()
            for path in set(before.changes(after)) - set(paths):
                refuse_recording(f"it changes {path}")
            return [*(after[path].value for path in paths), *results]

        results = self.graphs.run(key, carrying, [*(holder[name] for holder, name in places), *columns])
        if self.graphs.failure is not None:
            return results
        for (holder, name), tensor in zip(places, results, strict=False):
            holder[name] = tensor
        return results[count:]

    def _snapshot(self) -> Snapshot | None:
        try:
            return self._look() if self.graphs.failure is None else None
        except Exception as reason:  # Untraceable, or from a tensor that has no memory of its own
            self.graphs.give_up(str(reason) if isinstance(reason, Untraceable) else "it holds an unusual tensor")
            return None


def _is_replaced(before: Entry | None, after: Entry | None) -> bool:
    """Whether a tensor gave way to another of its kind, in a place that can be assigned."""
    if before is None or after is None or after.holder is None or before.value is after.value:
        return False
    old, new = before.value, after.value
    are_tensors = isinstance(old, Tensor) and isinstance(new, Tensor)
    return are_tensors and (old.shape, old.dtype, old.device) == (new.shape, new.dtype, new.device)


def _shared_and_written(before: Snapshot, after: Snapshot, carried: list[str]) -> list[str]:
    """A graph gets copies of the carried tensors, so a write to one of these would no longer reach the others."""
    sharing = defaultdict(list)
    for path, each in after.items():
        if isinstance(each.value, Tensor) and each.value.numel():
            sharing[each.value.untyped_storage()].append(path)
    for paths in (each for each in sharing.values() if each[1:] and set(each) & set(carried)):
        if any(writes_to(before[path].value) != before[path].writes for path in paths):
            return paths
    return []
