"""Changes of basis that leave every prediction U Vᵀ as it is."""

import numpy as np

from fastmf.backends.dense import Doubles


def balancing(user_gram: Doubles, item_gram: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """(A, B, s) with A Bᵀ = I and Aᵀ user_gram A = Bᵀ item_gram B = diag(s), s descending.

    For UᵀU and VᵀV, s holds the singular values of U Vᵀ, and no other basis has a smaller ‖U‖² + ‖V‖².
    """
    # With user_gram = L Lᵀ and Lᵀ item_gram L = P s² Pᵀ:  A = L⁻ᵀ P √s  and  B = L P / √s.
    # The jitter covers the float32 rounding of a singular matrix, and the clip that of s².
    root = np.linalg.cholesky(user_gram + np.diag(2e-5 * user_gram.diagonal() + 1e-12))
    squares, directions = np.linalg.eigh(root.T @ item_gram @ root)
    strengths = np.sqrt(squares[::-1].clip(1e-16 * abs(squares[-1]) + 1e-24))
    directions = directions[:, ::-1] * np.sqrt(strengths)
    return np.linalg.solve(root.T, directions), root @ (directions / strengths), strengths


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
