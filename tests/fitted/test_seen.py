import numpy as np
import pytest

from fastmf.fitted.growth import Growth
from fastmf.fitted.seen import Seen

SIZES = [(0, 5), (5, 0), (30, 30), (400, 3), (400, 400)]


def as_set(seen):
    pairs = list(zip(seen.users.tolist(), seen.items.tolist(), strict=True))
    assert pairs == sorted(set(pairs))
    return set(pairs)


def random_pairs(sizes):
    rng = np.random.default_rng(sum(sizes))
    return (rng.integers(-1, 20, (2, size), np.int32) for size in sizes)


@pytest.mark.parametrize("sizes", SIZES)
def test_union_difference_and_membership_are_those_of_sets(sizes):
    first, second = random_pairs(sizes)
    one, other = Seen.of_pairs(*first, 20), Seen.of_pairs(*second, 20)
    assert as_set(one) == {(user, item) for user, item in first.T if min(user, item) >= 0}
    assert as_set(one.union(other)) == as_set(one) | as_set(other)
    assert as_set(one.without(other)) == as_set(one) - as_set(other)
    assert one.has(*second + 2).tolist() == [tuple(pair) in as_set(one) for pair in second.T + 2]


@pytest.mark.parametrize("before", [[0], [20, 20], [3, 3, 7, 20]])
@pytest.mark.parametrize("sizes", SIZES)
def test_pairs_keep_their_ids_when_users_and_items_are_inserted(sizes, before):
    base, growth = Seen.of_pairs(*next(random_pairs(sizes)), 20), Growth(20, np.int32(before))
    grown = Seen(growth.offsets(base.offsets), growth.renumbered(base.items))
    moved = np.flatnonzero(growth.spread(np.ones(20)))
    expected = {(moved[user], moved[item]) for user, item in as_set(base)}
    asked = np.int32([5, -1, 20, 5, 0])
    assert as_set(grown.of(asked)) == {
        (place, item) for place, code in enumerate(asked) for user, item in expected if user == code
    }
    assert as_set(grown) == expected
