"""The coefficients' covariance for noise of variance 1, with G = DᵀWD + diag(penalty):

G⁻¹ DᵀWD G⁻¹  =  G⁻¹ − G⁻¹ diag(penalty) G⁻¹
"""

import numpy as np
from scipy.linalg import lapack

from fastmf.linear.factor import Factor
from fastmf.linear.inputs import Doubles
from fastmf.linear.problem import EPS, Problem
from fastmf.linear.products import lengths_of, product
from fastmf.linear.refinement import descent, float64_descent

REFINED_OPERATIONS = 1_500_000  # Up to here a pass in double-double for each column is cheap.


def deviations(problem: Problem, factor: Factor) -> tuple[Doubles, float]:
    """The roots of that matrix's diagonal, and the degrees of freedom that the fit used."""
    n, penalty = problem.width, problem.penalty
    F = np.zeros((n, factor.rank))  # G⁻¹ = FFᵀ
    if problem.ridge:  # This needs RF near I, which solving gives and LAPACK's quicker inverse does not.
        F = factor.solve(np.eye(factor.rank))
    elif factor.rank:
        F[factor.kept] = lapack.dtrtri(factor.R)[0]
    whole = lengths_of(F.T) ** 2
    if not problem.ridge:
        if n * n * (problem.height + 8 * n) <= REFINED_OPERATIONS:
            # Given z near column j of G⁻¹, 2zⱼ − zᵀGz has twice as many right digits as zⱼ.
            for j, z in enumerate(product(F, F.T)):
                whole[j] = 2 * z[j] - descent(problem, None, z, np.zeros(n))[1]
        return np.sqrt(whole), factor.rank

    inverse = product(F, F.T)
    variances = whole - lengths_of(np.sqrt(penalty)[:, None] * inverse) ** 2
    cancelled = variances < 0.01 * whole
    if cancelled.any():  # Take the left side. It cancels too if only a tiny ridge tells columns apart.
        _, squares = float64_descent(problem, inverse[:, cancelled], homogeneous=True)
        rounding = EPS * np.linalg.norm(factor.lengths @ np.abs(F)) * np.sqrt(whole[cancelled])
        variances[cancelled] = np.where(squares >= (1000 * rounding) ** 2, squares, np.nan)
    return np.sqrt(variances), factor.rank - float(penalty @ whole)  # The trace of the hat matrix.
