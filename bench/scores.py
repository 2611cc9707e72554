"""One judge for every library, sharing no code with fastmf."""

import numpy as np

from bench import numpy_baseline

# The objectives that all libraries minimize where speed per epoch is compared.
PENALTIES = {"regularization": 15.0, "bias_regularization": 3.0}
CLICK_ALPHA, CLICK_REGULARIZATION = 10.0, 100.0


def rating_loss(factors, ratings):
    return {"loss": numpy_baseline.loss(factors, *ratings, **PENALTIES)}


def click_loss(users, items, ratings):
    pairs = ratings.user, ratings.item
    return {"loss": numpy_baseline.implicit_loss(users, items, *pairs, 1 + CLICK_ALPHA, CLICK_REGULARIZATION)}


def rmse(predicted, train, test):
    """Every library's predictions are clipped to the range of the training ratings."""
    error = np.clip(predicted, train.value.min(), train.value.max()) - test.value
    return {"rmse": float(np.sqrt(np.mean(np.square(error, dtype=np.float64))))}


def top_items(users, items, seen, n):
    """Each user's n best items by brute force, without the entries of the sparse matrix `seen`."""
    scores = users @ items.T
    if seen is not None:
        scores[seen.nonzero()] = -np.inf
    best = np.argpartition(-scores, n - 1)[:, :n]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)


def agreement(lists, users, items, seen, n):
    """The share of the first lists' items that brute force also finds."""
    count = min(len(lists), 100)
    exact = top_items(np.float64(users[:count]), items, None if seen is None else seen[:count], n)
    rows = np.flatnonzero(users[:count].any(axis=1))  # For a user without entries all items tie.
    return {"exact share": float(np.mean([np.isin(lists[row], exact[row]).mean() for row in rows]))}


def click_split(case):
    """Training and test entries as 0/1 matrices. Users with no training entry are not tested."""
    train, test, shape = case.split()
    return train.clicks(shape), test.take(np.isin(test.user, train.user)).clicks(shape)


def ndcg(users, items, train, test, n=10):
    """Mean NDCG@n, ranking all unseen items, over the users who have test entries."""
    discount = 1 / np.log2(np.arange(n) + 2)
    counts = np.diff(test.indptr)
    tested, gain = np.flatnonzero(counts), 0.0
    for rows in np.array_split(tested, 1 + len(tested) * len(items) // 10**7):
        hits = np.take_along_axis(test[rows].toarray(), top_items(users[rows], items, train[rows], n), 1)
        gain += np.sum(hits @ discount / discount.cumsum()[counts[rows].clip(max=n) - 1])
    return {f"ndcg@{n}": float(gain / len(tested))}
