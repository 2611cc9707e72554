"""Gradient descent and conjugate gradients, with a test of whether their answer can be trusted.

A small gradient proves nothing: along a direction with a tiny singular value the gradient is small at any
distance from the solution. So each matrix is also given a problem whose answer is known, which shows such
directions (Avron, Druinsky and Toledo's condition estimate).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmf.linear.centred import Centred
from fastmf.linear.inputs import Array
from fastmf.linear.problem import EPS, Problem, column_squares, lengths_of
from fastmf.linear.result import LeastSquaresResult

MAX_STEPS = 10_000
ACCEPTED_ERROR = 1e-6  # A bound on the relative error, which is usually far smaller.
POWER_STEPS = 5


@dataclass
class Operator:
    """M = [C; diag(√penalty)] diag(scale)."""

    C: Centred
    scale: Array
    method: str

    def __post_init__(self) -> None:
        problem = self.C.problem
        self.damping = np.sqrt(problem.penalty[problem.first :]) if problem.ridge else None

    def times(self, x: Array) -> Array:
        return self.there_and_back(x)[0]

    def there_and_back(self, x: Array) -> tuple[Array, Array]:
        """Mx and MᵀMx."""
        unused, image = np.zeros((2, self.C.problem.height + (0 if self.damping is None else len(x))))
        return image, self.sweep(unused, image, 0.0, x)[1][1]

    def transposed_times(self, r: Array) -> Array:
        m = self.C.problem.height
        product = self.C.transposed_times(r[:m])
        return self.scale * (product if self.damping is None else product + self.damping * r[m:])

    def sweep(self, residual: Array, image: Array, step: float, direction: Array) -> tuple[Array, Array]:
        """`Centred.sweep` for M."""
        m, direction = self.C.problem.height, direction * self.scale
        squares, products = self.C.sweep(residual[:m], image[:m], step, direction)
        if self.damping is not None:
            tails = np.array([residual[m:] - step * image[m:], self.damping * direction])
            residual[m:], image[m:] = tails
            squares, products = squares + lengths_of(tails.T) ** 2, products + self.damping * tails
        return squares, np.multiply(products, self.scale, order="C")

    def stretch(self, x: Array) -> float:
        return _norm(self.times(x)) / _norm(x)


def _dot(u: Array, v: Array) -> float:
    return float(np.einsum("i,i->", u, v))  # BLAS would wake its threads.


def _norm(v: Array) -> float:
    return float(np.sqrt(_dot(v, v)))


class Descent(NamedTuple):
    x: Array
    settled: bool
    trail: list[Array]  # x after 0, 1, 2, 4, … steps.
    least_stretch: float  # Of the directions taken, if a solution was known.


def descend(M: Operator, b: Array, known: Array | None = None) -> Descent:
    """Minimize ‖Mx − b‖ from x = 0.

    Each step reads the matrix once. If a solution is `known`, coming near it is enough.
    """
    x, downhill = np.zeros(len(M.scale)), M.transposed_times(b)  # The mean squared error's gradient × −m/2.
    residual, image, distance = b.copy(), np.zeros(len(b)), _norm(b)  # These lag one step behind x.
    trail, direction, previous, step, best_step, least_stretch = [x], x, np.inf, 0.0, 0.0, 1.0
    floor, flat = EPS * distance, 16 * EPS * np.sqrt(len(x))
    for count in range(MAX_STEPS):
        slope = _norm(downhill)
        near = known is not None and _norm(known - x) <= ACCEPTED_ERROR
        if near or distance <= floor or slope <= flat * distance:
            return Descent(x, True, trail, least_stretch)
        direction = downhill + (slope / previous) ** 2 * direction if M.method == "cg" else downhill
        squares, (downhill, bend) = M.sweep(residual, image, step, direction)
        # Without rounding these are equal. Once the gradient is only rounding, more steps would diverge.
        if not abs(_dot(downhill, direction) - slope**2) < slope**2 / 2:
            return Descent(x, True, trail, least_stretch)
        if known is not None:
            least_stretch = min(least_stretch, np.sqrt(squares[1]) / _norm(direction))
        last_step, best_step = best_step, slope**2 / squares[1]
        previous, distance = slope, np.sqrt(squares[0])
        # Barzilai and Borwein: the step that was best one move ago escapes steepest descent's zigzag.
        step = last_step if M.method == "gd" and count else best_step
        x, downhill = x + step * direction, downhill - step * bend
        if step * slope**2 > 0.99 * distance**2:  # The step leaves so little that its rounding would show.
            residual -= step * image
            downhill, distance, step = M.transposed_times(residual), _norm(residual), 0.0
        if count & (count + 1) == 0:
            trail.append(x)
    return Descent(x, False, trail, least_stretch)


def _probe(M: Operator) -> tuple[float, bool]:
    """M's least singular value that is not zero (0 if that stays unknown), and whether any is zero."""
    known = np.random.default_rng(0).standard_normal(len(M.scale)) * (M.scale > 0)
    reached, settled, trail, least_stretch = descend(M, M.times(known), known)
    missed = known - reached
    found = _norm(missed) <= ACCEPTED_ERROR
    # The part of the solution that is found last lies along the least singular values.
    end = known if found else reached
    remainders = [end - x for x in [*trail, reached] if _norm(end - x) > 1e-9 * _norm(known)]
    smallest = min([least_stretch, *map(M.stretch, remainders[-2:] if found else remainders)])
    if found or not settled:
        return float(smallest * settled), False
    missed -= descend(M, M.times(missed)).x
    if not missed.any() or M.stretch(missed) > M.C.problem.tolerance:
        return 0.0, False
    return float(smallest), True


def _largest(M: Operator) -> float:
    v = np.random.default_rng(0).standard_normal(len(M.scale))
    for _ in range(POWER_STEPS):
        v = M.there_and_back(v / _norm(v))[1]
    return float(np.sqrt(_norm(v)))


def _solve(M: Operator, b: Array, smallest: float) -> tuple[Array, bool]:
    b = b if M.damping is None else np.r_[b, np.zeros(len(M.scale))]
    x = descend(M, b).x
    residual = b - M.times(x)
    bound = min(_norm(M.transposed_times(residual)), _norm(residual) * smallest)  # The error × smallest².
    allowed = ACCEPTED_ERROR * smallest**2 * (_norm(x) + _norm(b))
    return x * M.scale, smallest > 0 and bound <= allowed < np.inf


def solve_iterative(problem: Problem, method: str) -> LeastSquaresResult:
    """Solve by "gd" or "cg". The result says whether the solution was verified."""
    C, first = Centred(problem), problem.first
    squares = column_squares(C.matrix)
    # A column that varies only in its last digits is the intercept again.
    varies = squares > (problem.tolerance * C.shift[first:]) ** 2 * np.square(C.roots).sum()
    squares = squares * varies + problem.penalty[first:]
    used = squares > 0
    scaled = Operator(C, np.divide(1, np.sqrt(squares), out=np.zeros(len(used)), where=used), method)
    smallest, dependent = _probe(scaled)
    converged, solutions = True, []
    for b in C.targets.T:
        x, verified = _solve(scaled, b, smallest)
        if dependent and verified:
            # Descent from zero ends at the shortest solution in the units it works in: now the caller's.
            units = used / problem.units[first:]
            fitted = scaled.times(np.divide(x, scaled.scale, out=np.zeros_like(x), where=used))
            plain = Operator(C, units / (units * np.sqrt(squares)).max(), method)
            shortest, settled, _, _ = descend(plain, fitted)
            if verified := settled and _norm(plain.times(shortest) - fitted) <= 1e-12 * _norm(fitted):
                x = shortest * plain.scale
        converged &= verified
        solutions.append(x)
    X = np.array(solutions).T
    rank = None if dependent or not smallest else first + int(used.sum())
    condition = np.inf
    if rank == problem.width or (dependent and problem.wide):
        lengths = (np.sqrt(squares) / problem.units[first:])[used]
        condition = _largest(scaled) / smallest * float(lengths.max() / lengths.min())
    norms = lengths_of(C.targets - C.times(X))
    return LeastSquaresResult(C.with_intercept(X), rank, norms, condition, method, bool(converged))
