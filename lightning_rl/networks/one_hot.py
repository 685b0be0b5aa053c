"""One-hot features that stay indexes, for choices among so many values that expanding them would fill the memory."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

OPERATORS = ("add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "matmul", "neg", "getitem")


class OneHot:
    """Stands for a tensor of features. A linear layer looks its weights up; any other use expands the tensor first.

    `indexes` maps each column of `packed` that holds an index to the number of values that it can take.
    """

    def __init__(self, packed: Tensor, indexes: Mapping[int, int]) -> None:
        self.packed, self.indexes = packed, indexes

    def __len__(self) -> int:
        return len(self.packed)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.packed if name in ("device", "dtype") else self.expanded(), name)

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is nn.functional.linear and isinstance(args[0], cls) and len(args) == 3:
            features, weight, bias = args
            return features.times(weight.T) + (0 if bias is None else bias)
        return function(*_expanded(args), **{name: _expanded(value) for name, value in (kwargs or {}).items()})

    def joined(self, more: Tensor) -> "OneHot":
        return OneHot(torch.cat([self.packed, more], dim=-1), self.indexes)

    def expanded(self) -> Tensor:
        parts = [
            (part == torch.arange(count, device=part.device)).float() if count else part
            for part, count in self._parts()
        ]
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]

    def times(self, matrix: Tensor) -> Tensor:
        """`expanded() @ matrix`."""
        terms, first = [], 0
        for part, count in self._parts():
            width = count or part.shape[-1]
            # An env may return a value outside its space. The check that names it comes only after the cycle.
            terms.append(
                matrix[part[..., 0].long().clamp(0, count - 1) + first]
                if count
                else part @ matrix[first : first + width]
            )
            first += width
        return sum(terms[1:], terms[0])

    def _parts(self) -> list[tuple[Tensor, int]]:
        """Stretches of ordinary columns, with 0; and each index, with its count."""
        parts, done = [], 0
        for column, count in self.indexes.items():
            parts += [(self.packed[..., done:column], 0), (self.packed[..., column : column + 1], count)]
            done = column + 1
        return [(part, count) for part, count in [*parts, (self.packed[..., done:], 0)] if part.shape[-1]]


def _expanded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_expanded, value))
    return value.expanded() if isinstance(value, OneHot) else value


def _operator(name: str) -> Callable[..., Any]:
    return lambda features, *others: getattr(features.expanded(), name)(*_expanded(others))


for _name in OPERATORS:  # Python looks these up on the class, past `__getattr__`
    setattr(OneHot, f"__{_name}__", _operator(f"__{_name}__"))
