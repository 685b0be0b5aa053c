"""An observation is one flat tensor, whose groups of columns have names. Only this module works out where they lie."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

Span = Literal["memory", "privileged", "own", "mask", "shown"]


@dataclass(frozen=True)
class Layout:
    """The widths of the spans, which lie in this order along the last axis.

    - `memory`: what recurrent cells hold. It is whatever precedes the others, as acting and learning need different
      amounts of it.
    - `privileged`: what only a critic or a teacher reads. While a policy acts, it holds zeros.
    - `own`: the observation itself.
    - `mask`: 1 for each action that is allowed. An encoder's features end in it too.

    `shown` stands for `own` and `mask` together, which is all that an env shows to a policy.
    """

    privileged: int = 0
    own: int = 0
    mask: int = 0

    @property
    def width(self) -> int:
        """Without memory."""
        return self.privileged + self.own + self.mask

    def take(self, obs: Any, span: Span) -> Tensor:
        """A view of a span. `obs` may also be a `OneHot` or a `Window`, which stand for their `packed` tensor."""
        obs = getattr(obs, "packed", obs)
        end = obs.shape[-1]
        privileged, own, mask = end - self.width, end - self.own - self.mask, end - self.mask
        start, stop = {
            "memory": (0, privileged),
            "privileged": (privileged, own),
            "own": (own, mask),
            "mask": (mask, end),
            "shown": (own, end),
        }[span]
        return obs if stop - start == end else obs[..., start:stop]

    def join(self, own: list[Tensor], *, privileged: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        """From the pieces of `own` and the spans around it. Without `privileged`, that span is filled with zeros."""
        parts = [*own, mask] if mask is not None and self.mask else own
        if self.privileged:
            shape = (*parts[0].shape[:-1], self.privileged)
            parts = [parts[0].new_zeros(shape) if privileged is None else privileged, *parts]
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]

    def blanked(self, obs: Tensor, rows: Tensor) -> Tensor:
        """With NaN as the privileged span of these rows, which shows in whatever is computed from it."""
        span = torch.where(rows[:, None], torch.nan, self.take(obs, "privileged"))
        return torch.cat([span, self.take(obs, "shown")], dim=-1)

    def with_memory(self, obs: Tensor, *memory: Tensor) -> Tensor:
        """An observation that has no memory yet, with these pieces as that span."""
        return torch.cat([*memory, obs.float()], dim=-1)

    def allowed(self, obs: Any) -> Tensor | None:
        """[batch, mask], true where an action is allowed; None if there is no mask."""
        return self.take(obs, "mask") > 0.5 if self.mask else None
