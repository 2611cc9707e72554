"""Least squares in rational arithmetic: the exact solution of the float64 input."""

from fractions import Fraction

import numpy as np

rational = np.vectorize(Fraction, otypes=[object])


def _echelon(G, c):
    """The nonzero rows of the reduced form of [G c], for G positive semidefinite."""
    rows, pivots = np.c_[G, c], []
    for j in range(len(G)):
        if rows[j, j]:
            pivot = rows[j] / rows[j, j]
            rows -= np.outer(rows[:, j], pivot)
            rows[j] = pivot
            pivots.append(j)
    return rows[pivots, :-1], rows[pivots, -1]


def exact(A, b, weights=None, ridge=0, intercept=False):
    """The shortest solution, after the intercept if there is one, and the rank."""
    A, b = rational(np.asarray(A, float)), rational(b)
    w = rational(np.ones(len(b)) if weights is None else weights)
    means, mean = w @ A / w.sum() * intercept, w @ b / w.sum() * intercept
    A, b = A - means, b - mean
    K, x = _echelon((A.T * w) @ A + rational(ridge * np.eye(A.shape[1])), (A.T * w) @ b)
    if len(K) < A.shape[1]:
        x = K.T @ _echelon(K @ K.T, x)[1]
    return np.array([mean - means @ x] * intercept + list(x), float), len(K) + intercept


def with_condition(rng, m, n, condition):
    k = min(m, n)
    U, V = (np.linalg.qr(rng.standard_normal((size, k)))[0] for size in (m, n))
    return U * np.geomspace(1, 1 / condition, k) @ V.T
