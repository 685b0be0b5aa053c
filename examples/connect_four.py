"""Opponents that look a few moves ahead. Only wins count, and ties are broken at random.

They are for the game of ppo/connect_four, whose planes are the other's stones, one's own, and the free cells.

lightning-rl test --ckpt_path runs/four --data.eval_opponents "[examples.connect_four:depth_4]"
"""

import random
from functools import partial

import numpy as np

ROWS, COLUMNS = 6, 7
STRIDE = ROWS + 1  # a board is an integer with this many bits for each column, so that no line wraps around
BITS = 1 << (np.arange(ROWS)[:, None] + STRIDE * np.arange(COLUMNS))


def has_four(stones):
    for shift in (1, STRIDE - 1, STRIDE, STRIDE + 1):
        pairs = stones & stones >> shift
        if pairs & pairs >> 2 * shift:
            return True
    return False


def moves(taken):
    """The lowest free cell of each column that has one."""
    cells = {column: (taken + (1 << STRIDE * column)) & ~taken for column in range(COLUMNS)}
    return {column: cell for column, cell in cells.items() if not cell >> (STRIDE * column + ROWS)}


def worth(cell, mine, theirs, depth):
    """Negamax: 1 if the stone forces a win within `depth` moves of either side, -1 if it allows a loss, and else 0."""
    mine |= cell
    if has_four(mine):
        return 1
    if depth == 1:
        return 0
    return -max((worth(reply, theirs, mine, depth - 1) for reply in moves(mine | theirs).values()), default=0)


def search(obs, *, depth):
    theirs, mine, _ = (int(BITS[plane].sum()) for plane in obs.reshape(3, ROWS, COLUMNS) > 0)
    values = {column: worth(cell, mine, theirs, depth) for column, cell in moves(mine | theirs).items()}
    return random.choice([column for column, value in values.items() if value == max(values.values())])


depth_2, depth_4 = partial(search, depth=2), partial(search, depth=4)
