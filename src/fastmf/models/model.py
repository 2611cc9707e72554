"""What the methods share: `fit`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from time import perf_counter
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from fastmf._system.checks import check_integer
from fastmf._system.threads import serial_blas, thread_count
from fastmf.backends.base import Backend
from fastmf.backends.cpu import CpuBackend
from fastmf.data.reading import as_interactions
from fastmf.data.store import Store, is_store
from fastmf.models.foldable import FoldableModel
from fastmf.models.loop import Loop, Record
from fastmf.models.training import Fitted, Training
from fastmf.scoring.factors import Factors
from fastmf.scoring.holdout import Holdout
from fastmf.scoring.seen import Seen

MAX_RANK = 4096


@dataclass(frozen=True, eq=False)
class Job:
    """What a method needs to begin."""

    backend: Backend
    seed: int
    init: Fitted | None


@dataclass(eq=False, repr=False)
class Model(FoldableModel):
    rank: int = 32
    _: KW_ONLY
    epochs: int | None = None
    random_state: int | None = 0

    def _check_parameters(self) -> None:
        check_integer("rank", self.rank, 1, MAX_RANK)
        thread_count(self.n_threads)
        if self.epochs is not None:
            check_integer("epochs", self.epochs, 1)
        if self.random_state is not None:
            check_integer("random_state", self.random_state, 0, 2**62)

    def _begin(self, job: Job) -> Training:
        raise NotImplementedError

    def _check_learned(self) -> None:
        """Raise if what a file gave as learned could not have come from a fit."""
        numbers = [value for value in self._fitted.learned.values() if isinstance(value, float)]
        if not np.isfinite(numbers).all() or not self._fitted.learned["scale"] > 0:
            raise ValueError("a learned number is out of range")

    def _backend(self, data: Any, y: Any = None) -> Backend:
        if y is None and (isinstance(data, Store) or is_store(data)):
            source = data if isinstance(data, Store) else Store(data)
        else:
            source = as_interactions(data, y, borrow=True)
        return CpuBackend(source.to_matrix(self._duplicates, self._threads), self._threads)

    def fit(
        self,
        data: Any,
        y: Any = None,
        *,
        validation: Any = None,
        init: "Model | None" = None,
        callback: Callable[[Record], Any] | None = None,
    ) -> Self:
        """Learn the factors afresh, and return the model.

        `data` is whatever `fastmf.read` takes, or (n, 2) pairs of ids with their values in `y`.
        With `validation` data the fit stops once that no longer improves, and keeps its best epoch.
        `init` is a fitted model to start from; rows are matched by id.
        `callback` gets each epoch's entry of `history_`, and ends the fit by returning True.
        """
        began = perf_counter()
        self._check_parameters()
        if init is not None and not isinstance(init, Model):
            raise TypeError(f"init must be a fitted fastmf model, not {type(init).__name__}")
        if init is not None and init.IMPLICIT != self.IMPLICIT:
            raise ValueError(f"init: {type(self).__name__} cannot start from {type(init).__name__}'s factors")
        start = None if init is None else init._fitted
        backend = data if isinstance(data, Backend) else self._backend(data, y)

        with serial_blas():
            if backend.summary.weight == 0:
                raise ValueError("there is nothing to fit: the data has no entry, or none with any weight")
            rows = backend.seen()
            seen = None if rows is None else Seen(rows.offsets, rows.indices)
            holdout = None
            if validation is not None:
                like = SimpleNamespace(user_index=backend.ids[0], item_index=backend.ids[1])
                held = as_interactions(validation, like=like)
                holdout = Holdout.of(held, backend.ids, self.IMPLICIT, seen, backend.n_threads)
            seed = int(np.random.default_rng().integers(2**62) if self.random_state is None else self.random_state)
            training = self._begin(Job(backend, seed, start))
            loop = Loop(self.epochs, holdout, callback, self.verbose, began)
            fitted, history = loop.run(training, type(self).__name__)
        self._adopt(fitted, seen, history)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        if not self.IMPLICIT:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
