"""Replay's frame store against a buffer that keeps every observation whole."""

import io
from collections import deque
from unittest.mock import patch

import numpy as np
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_rl.data.replay import frames
from lightning_rl.data.replay.pipeline import NStep
from tests.helpers import assembled, buffer_for, rows_of
from tests.pixels.envs import image

PLANE = 64


def new_buffer(capacity, envs=1, n_step=1, stack=4):
    """For a stack of frames, and a second camera."""
    return buffer_for(capacity, spaces.Tuple([image(stack, 8, 8), image(8, 8)]), spaces.Discrete(2), envs, n_step)


def film(random, stack, kinds, ending):
    """One env's (pixels, next pixels, end). With few `kinds` of frame they repeat. The second camera is still."""
    still = np.full(PLANE, 7, np.uint8)

    def frame():
        return np.random.default_rng(random.integers(kinds)).integers(256, size=PLANE, dtype=np.uint8)

    while True:
        shown, end = deque([frame()] * stack, maxlen=stack), False
        while not end:
            before, end = np.concatenate([*shown, still]), random.random() < ending
            shown.append(frame())
            yield before, np.concatenate([*shown, still]), end


def add(buffer, transitions):
    pixels, next_pixels, end = (torch.from_numpy(np.array(column)) for column in zip(*transitions, strict=True))
    none, ones = torch.zeros(len(end), 0), torch.ones(len(end))
    buffer.add(rows_of(none, pixels, ones.long(), ones, ones, none, next_pixels, envs=len(buffer.newest), end=end))


def saved(buffer):
    file = io.BytesIO()
    torch.save(buffer.state(), file)
    return file.getvalue()


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    envs=st.integers(1, 3),
    spare=st.integers(0, 30),
    n_step=st.integers(1, 4),
    stack=st.integers(1, 4),
    kinds=st.sampled_from([1, 3, 10**9]),
    chunk=st.integers(1, 9),
    cycles=st.lists(st.tuples(st.integers(1, 20), st.booleans()), min_size=2, max_size=8),
)
def test_every_row_comes_back_whole(envs, spare, n_step, stack, kinds, chunk, cycles):
    random, capacity, history = np.random.default_rng(0), envs + spare, []
    films = [film(random, stack, kinds, ending=0.15) for _ in range(envs)]
    with patch.multiple(frames, CHUNK_BYTES=chunk * PLANE, LONGEST_REUSE=12):
        buffer = new_buffer(capacity, envs, n_step, stack)
        for length, restart in cycles:
            history += [next(each) for _ in range(length) for each in films]
            add(buffer, history[-length * envs :])
            if restart:
                state, buffer = torch.load(io.BytesIO(saved(buffer))), new_buffer(capacity, envs, n_step, stack)
                buffer.restore(state)
            kept = np.arange(len(history))[-capacity:]
            last = kept.copy()
            for _ in range(n_step - 1):
                last += [envs * (not history[row][2] and row + envs < len(history)) for row in last]
            rows = assembled(buffer, kept % capacity, NStep(n_step))
            assert np.array_equal(rows.pixels, [history[row][0] for row in kept])
            assert np.array_equal(rows.next_pixels, [history[row][1] for row in last])


def test_a_stacked_frame_is_stored_once():
    buffer = new_buffer(10_000, envs=2)
    films = [film(np.random.default_rng(env), 4, 10**9, ending=0) for env in range(2)]
    add(buffer, [next(each) for _ in range(100) for each in films])
    assert [store.count for store in buffer.frames.stores] == [2 * 101, 2]
    assert len(saved(buffer)) < 50_000  # and not a chunk's 4 MB


def test_old_frames_are_freed_though_one_channel_never_changes(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_BYTES", 10 * PLANE)
    buffer = buffer_for(200, image(2, 8, 8), spaces.Discrete(2))
    steps = film(np.random.default_rng(0), 1, 10**9, ending=0)
    for _ in range(20):
        add(buffer, [next(steps) for _ in range(100)])
    assert 10 * len(buffer.frames.stores[0].chunks) < 350
