"""What the cost limits add to a comparison: enough episodes to tell, and each policy's costs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lightning_rl.experiments.compare.results import half_width
from lightning_rl.runs.episodes import Episode
from lightning_rl.runs.limits import CONFIDENCE, Cost, Limit, ratio
from lightning_rl.training.limit_checks import SPARE_STEPS, LimitCheck


def episodes_to_tell(limits: Sequence[Limit], played: Sequence[list[Episode]]) -> int:
    """From a first few episodes of each policy."""
    checks = [LimitCheck(limits, episodes, SPARE_STEPS) for episodes in played]
    return len(played[0]) if all(check.is_clear for check in checks) else min(check.most for check in checks)


def cost_of(limit: Limit, totals: Mapping[str, np.ndarray]) -> Cost:
    """From [seed, episode] sums. With several seeds, the interval allows for the luck of training too."""
    spent, base = limit.sums_in(totals)
    cost = limit.measure(spent.mean(axis=0), base.mean(axis=0))
    if len(spent) == 1:
        return cost
    seeds = half_width(
        np.array(list(map(ratio, spent.sum(axis=1), base.sum(axis=1)))), (1 + CONFIDENCE) / 2, len(spent)
    )
    low, high = (math.hypot(end - cost.mean, seeds) for end in (cost.low, cost.high))
    return replace(cost, low=cost.mean - low, high=cost.mean + high)
