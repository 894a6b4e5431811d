from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeszoo.core.alignment import align, match, relabel


@given(st.integers(1, 5), st.integers(0, 2**32 - 1))
def test_match_is_the_cheapest_permutation(size, seed):
    costs = np.random.default_rng(seed).normal(size=(2, 3, size, size))
    labels = np.arange(size)
    for cost, order in zip(costs.reshape(6, size, size), match(costs).reshape(6, size), strict=True):
        assert sorted(order) == list(labels)
        best = min(cost[labels, list(other)].sum() for other in permutations(labels))
        assert cost[labels, order].sum() == pytest.approx(best)


def test_align_undoes_switching_within_and_between_chains():
    rng = np.random.default_rng(0)
    centres = np.array([[0.0, 0], [0, 5], [5, 0], [5, 5]])
    draws = centres + rng.normal(0, 0.3, (3, 50, 4, 2))
    shuffled = relabel(draws, rng.permuted(np.broadcast_to(np.arange(4), (3, 50, 4)), axis=-1))
    assert shuffled.std(axis=(0, 1)).min() > 2
    np.testing.assert_array_equal(relabel(shuffled, align(shuffled, centres)), draws)
    assert relabel(shuffled, align(shuffled)).std(axis=(0, 1)).max() < 0.4


def test_relabel_along_a_later_axis():
    values = np.arange(12).reshape(2, 3, 2)
    result = relabel(values, np.array([[0, 1], [1, 0]]), axis=-1)
    np.testing.assert_array_equal(result, [values[0], values[1, :, ::-1]])
