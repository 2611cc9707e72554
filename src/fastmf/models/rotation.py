"""Changes of basis that leave every prediction U Vᵀ as it is."""

import numpy as np

from fastmf.backends.dense import Doubles


def balancing(user_gram: Doubles, item_gram: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """(A, B, s) with A Bᵀ = I and Aᵀ user_gram A = Bᵀ item_gram B = diag(s), s descending.

    For UᵀU and VᵀV, s holds the singular values of U Vᵀ, and no other basis has a smaller ‖U‖² + ‖V‖².
    """
    # The jitter covers the float32 rounding of a singular matrix.
    left, right = (
        np.linalg.cholesky(gram + np.diag(2e-5 * gram.diagonal() + 1e-12)) for gram in (user_gram, item_gram)
    )
    p, strengths, q_transposed = np.linalg.svd(left.T @ right)
    scale = strengths**-0.5
    return right @ q_transposed.T * scale, left @ p * scale, strengths


def balanced_basis(grams: list[Doubles], nonnegative: bool, floor: float = 0) -> list[Doubles]:
    """The two matrices of `balancing`; only a scaling for non-negative factors, which a rotation would spoil.

    Dimensions weaker than `floor` are raised to it. Left alone they would sink into the denormal floats,
    which are slow, and could not recover when λ falls.
    """
    if nonnegative:
        users, items = (gram.diagonal() + 1e-12 for gram in grams)
        ratio, strengths = (items / users) ** 0.25, np.sqrt(users * items)
        matrices = [np.diag(ratio), np.diag(1 / ratio)]
    else:
        *matrices, strengths = balancing(*grams)
    return [matrix * np.sqrt(np.maximum(max(floor, 1e-6) / strengths, 1)) for matrix in matrices]
