"""Rejax's PPO on gymnax, with env and learning in one XLA program. Nothing here imports torch."""

from itertools import count
from typing import Any

import jax
import rejax

from benchmarks.speed.cases import Case
from benchmarks.speed.contestant import Turns

CYCLES_A_CALL = 16  # so that what a call itself costs is as small as in one long run


def train(name: str, case: Case, device: str, turns: Turns) -> None:
    jax.config.update("jax_platforms", device)  # or a JAX without CUDA would be timed on the CPU unnoticed
    algorithm = rejax.PPO.create(
        env=case.env,
        agent_kwargs={"hidden_layer_sizes": case.hidden, "activation": "tanh"},
        num_envs=case.envs,
        num_steps=case.cycle,
        num_epochs=case.updates,
        num_minibatches=case.minibatches,
        max_grad_norm=0.5,
    )

    def cycles(state: Any) -> Any:
        """The inner loop of `algorithm.train`, which would also evaluate."""
        return jax.lax.scan(lambda state, _: (algorithm.train_iteration(state), None), state, length=length)[0]

    length, key = max(1, CYCLES_A_CALL // case.seeds), jax.random.PRNGKey(0)
    if case.seeds == 1:
        advance, state = jax.jit(cycles), algorithm.init_state(key)
    else:
        advance, state = jax.jit(jax.vmap(cycles)), jax.vmap(algorithm.init_state)(jax.random.split(key, case.seeds))
    turns.started()
    state = advance(state)  # its Python numbers come back as arrays, so the next call may compile again
    for calls in count(2):
        state = jax.block_until_ready(advance(state))
        turns.tick(calls * length * case.cycle * case.envs * case.seeds)
