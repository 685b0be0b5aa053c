"""The design and the variant behind the table of what TSRL's score depends on."""

import numpy as np
import pytest
import torch

from benchmarks.tsrl_ablation import FACTORS
from benchmarks.tsrl_parts.authors import AuthorsTSRL
from benchmarks.tsrl_parts.design import CHANGED, effects
from tests.algorithms.parts import built


def test_each_effect_is_told_apart_from_the_others_and_from_the_datasets():
    true = np.arange(len(FACTORS)) - 3.0
    sizes, margin = effects(CHANGED @ true + np.array([[10], [50], [0]]))
    assert sizes == pytest.approx(true)
    assert margin == pytest.approx(0, abs=1e-9)


def test_the_intervals_miss_one_time_in_twenty():
    results = [effects(noise) for noise in np.random.default_rng(0).normal(size=(1000, 3, len(CHANGED)))]
    assert np.mean([abs(sizes) > margin for sizes, margin in results]) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("lasting", [False, True])
def test_the_authors_dropout_reaches_the_target_actor(lasting):
    agent, obs = built(AuthorsTSRL, dropout=0.1, lasting_dropout=lasting), torch.ones(4, 2)
    assert torch.equal(agent.target_actor(obs), agent.target_actor(obs)) is not lasting
