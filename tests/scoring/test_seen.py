import pickle

import numpy as np
import pytest

from fastmf.scoring.seen import Seen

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
def test_amendments_read_the_same_merged_or_not(sizes, before):
    first, second = random_pairs(sizes)
    base, before = Seen.of_pairs(*first, 20), np.int32(before)
    amended = base.with_pairs(*second).with_new_users(before).with_new_items(before, 20)
    moved = np.flatnonzero(np.insert(np.ones(20), before, 0))
    expected = {(moved[user], moved[item]) for user, item in as_set(base.union(Seen.of_pairs(*second, 20)))}
    asked = np.int32([5, -1, 20, 5, 0])
    assert as_set(amended.of(asked)) == {
        (place, item) for place, code in enumerate(asked) for user, item in expected if user == code
    }
    assert as_set(amended) == expected


def test_new_users_alone_never_copy_the_items():
    base = Seen.of_pairs(*next(random_pairs([30])), 20)
    grown = base.with_new_users(np.int32([0, 20]))
    assert grown.items is base.items
    assert as_set(grown) == {(user + 1, item) for user, item in as_set(base)}


def test_a_pickle_holds_each_pair_once_even_after_a_merge():
    first, second = random_pairs((400, 3))
    amended = Seen.of_pairs(*first, 20).with_pairs(*second)
    size, pairs = len(pickle.dumps(amended)), as_set(amended)
    assert len(pickle.dumps(amended)) == size
    assert as_set(pickle.loads(pickle.dumps(amended))) == pairs
