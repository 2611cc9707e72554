import numpy as np
import pytest

from fastmf.scoring.seen import Seen


def as_set(seen):
    pairs = list(zip(*seen.pairs(np.arange(len(seen.counts))), strict=True))
    assert pairs == sorted(set(pairs))
    return set(pairs)


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (30, 30), (400, 3), (400, 400)])
def test_union_and_difference_are_those_of_sets(sizes):
    rng = np.random.default_rng(sum(sizes))
    first, second = (rng.integers(-1, 20, (2, size), np.int32) for size in sizes)
    one, other = Seen.of_pairs(*first, 20), Seen.of_pairs(*second, 20)
    assert as_set(one) == {(user, item) for user, item in first.T if min(user, item) >= 0}
    assert as_set(one.extended(*second)) == as_set(one) | as_set(other)
    assert as_set(one.without(other)) == as_set(one) - as_set(other)
