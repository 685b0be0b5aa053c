"""Returns and advantages. Time is the first dimension; `discount` is γ, or 0 after a true termination."""

import torch
from torch import Tensor

WIDE = 512  # envs, from which the arithmetic of a step outweighs its calls


def require_same_shape(*tensors: Tensor) -> None:
    """[B] against [B, 1] would broadcast silently."""
    if any(tensor.shape != tensors[0].shape for tensor in tensors):
        raise ValueError(f"Shapes must be equal, but are {[tuple(tensor.shape) for tensor in tensors]}.")


def discounted_sum(terms: Tensor, carry: Tensor) -> Tensor:
    """Solve x_t = terms_t + carry_t · x_{t+1}, with x = 0 past the end."""
    require_same_shape(terms, carry)
    if terms[0].numel() >= WIDE:
        sums = [terms[-1]]
        for time in reversed(range(len(terms) - 1)):
            sums.append(terms[time] + carry[time] * sums[-1])
        return torch.stack(sums[::-1])
    # Each round doubles the horizon, so a rollout of 2048 steps takes 11 rounds.
    horizon = 1
    while horizon < len(terms):
        terms = torch.cat([terms[:-horizon] + carry[:-horizon] * terms[horizon:], terms[-horizon:]])
        carry = torch.cat([carry[:-horizon] * carry[horizon:], carry[-horizon:]])
        horizon *= 2
    return terms


def generalized_advantages(
    reward: Tensor, discount: Tensor, end: Tensor, value: Tensor, next_value: Tensor, gae_lambda: float
) -> Tensor:
    """GAE (Schulman et al., 2016). `end` marks an episode's last step, whether terminated or truncated."""
    require_same_shape(reward, discount, end, value, next_value)
    return discounted_sum(reward + discount * next_value - value, gae_lambda * discount * ~end)


def bootstrapped_returns(reward: Tensor, discount: Tensor, end: Tensor, next_value: Tensor) -> Tensor:
    """Discounted returns that use `next_value` only where the episode or the data stop."""
    require_same_shape(reward, discount, end, next_value)
    stop = torch.cat([end[:-1], torch.ones_like(end[-1:])])
    return discounted_sum(reward + discount * next_value * stop, discount * ~stop)
