import pytest
import torch
from torch.testing import assert_close

from lightning_rl.compiler.rewrites import unfused_adam
from lightning_rl.compiler.torch_internals import clip_norm
from lightning_rl.model.optimizers import Adam, RMSprop


@pytest.mark.parametrize("max_grad_norm", [None, 0.5])
@pytest.mark.parametrize(
    ("kind", "stock_kind", "options", "unfused"),
    [
        (RMSprop, torch.optim.RMSprop, {}, False),
        *(
            (Adam, torch.optim.Adam, options, unfused)
            for options in ({}, {"eps": 1e-2, "weight_decay": 0.1})
            for unfused in (False, True)
        ),
    ],
)
def test_steps_equal_torchs(kind, stock_kind, options, unfused, max_grad_norm, monkeypatch):
    """With a changing rate, strided gradients, and a parameter that sometimes gets none."""
    if unfused:  # as the compiled update runs it
        monkeypatch.setattr(torch, "_fused_adam_", unfused_adam)
    torch.manual_seed(0)
    ours = [torch.randn(3, 4, requires_grad=True), torch.randn(5, requires_grad=True)]
    theirs = [each.detach().clone().requires_grad_() for each in ours]
    optimizer, stock = kind([{"params": ours}], "lr", **options), stock_kind(theirs, **options)
    for step in range(1, 9):
        stock.param_groups[0]["lr"] = 0.1 / step
        optimizer.follow({"lr": 0.1 / step})
        gradients = [torch.randn(4, 3).T / step**2, torch.randn(5) / step**2][: 1 + step % 2]
        clipped = clip_norm(gradients, max_grad_norm) if max_grad_norm else gradients
        optimizer.descend(dict(zip(ours, clipped, strict=False)))
        stock.zero_grad()
        for parameter, gradient in zip(theirs, gradients, strict=False):
            parameter.grad = gradient.clone()
        if max_grad_norm:
            torch.nn.utils.clip_grad_norm_(theirs, max_grad_norm)
        stock.step()
        assert_close(ours, theirs)
