"""What the methods share: `fit`."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from time import perf_counter
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from fastmf._system.checks import check_integer, check_number
from fastmf._system.threads import blas_limit, on_models_threads, thread_count
from fastmf.backends.base import Backend
from fastmf.backends.cpu import CpuBackend
from fastmf.data.interactions import Interactions
from fastmf.data.read.reading import as_interactions
from fastmf.data.read.spark_frames import SparkEntries, is_spark
from fastmf.data.store.store import Store, is_store
from fastmf.models.fitted.extending import Extension
from fastmf.models.fitted.foldable import FoldableModel
from fastmf.models.fitted.side_features import check_features, features_for_fit
from fastmf.models.fitted.tensor_file import checked
from fastmf.models.training.base import Job, Training
from fastmf.models.training.checkpoint import Checkpoint
from fastmf.models.training.loop import Loop, Record
from fastmf.scoring.holdout import Holdout
from fastmf.scoring.seen import Seen

MAX_RANK = 2048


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

    def _seed(self) -> int:
        """`random_state`, or a fresh seed for None."""
        return int(
            np.random.default_rng().integers(2**62) if self.random_state is None else self.random_state
        )

    def _check_takes_features(self) -> None:
        raise ValueError(f"{type(self).__name__} cannot use features: BayesianALS and ImplicitALS can")

    def _begin(self, job: Job) -> Training:
        raise NotImplementedError

    def _check_numbers(self, *names: str, positive: bool = False) -> None:
        for name in names:
            if check_number(name, self._fitted.learned[name], positive=positive) > 1e100:
                raise ValueError(f"{name} is out of range")

    def _check_learned(self) -> None:
        """Raise if what a file gave as learned could not have come from a fit."""
        self._check_numbers("scale", positive=True)
        if not self.IMPLICIT:
            for side in self._factors.sides:
                checked(side.extras, "baseline", np.float32, None, 1)
        check_features(self._fitted)

    def _backend(self, data: Any, y: Any = None) -> Backend:
        if y is None and is_spark(data):
            from fastmf.backends.spark import SparkBackend

            self._require_values(entries := SparkEntries.of(data))
            return SparkBackend(entries, self._duplicates, self._threads)
        source: Store | Interactions
        if y is None and (isinstance(data, Store) or is_store(data)):
            source = data if isinstance(data, Store) else Store(data)
        else:
            source = as_interactions(data, y, borrow=True)
        self._require_values(source)
        return CpuBackend(source.to_matrix(self._duplicates, self._threads), self._threads)

    def _validation(self, data: Any, backend: Backend) -> Holdout:
        held = as_interactions(
            data, like=SimpleNamespace(user_index=backend.ids[0], item_index=backend.ids[1])
        )
        rows = backend.seen_by(held.user_index) if self.IMPLICIT else None
        seen = None if rows is None else Seen(rows.offsets, rows.indices)
        holdout = Holdout.of(held, backend.ids, self.IMPLICIT, seen, backend.n_threads)
        self._require_values(held)
        if not (np.minimum(*holdout.pairs) >= 0).any():
            raise ValueError("validation has no pair whose user and item are both in the data")
        return holdout

    def _checkpoint(self, folder: Any, job: Job, holdout: Holdout | None) -> Checkpoint:
        backend, parameters = job.backend, self.get_params() | {"n_threads": None, "verbose": None}
        inputs = {name: value for name, value in vars(job).items() if name not in ("backend", "seed")}
        inputs["data"] = backend.fingerprint(), backend.origin, backend.ids
        inputs["validation"] = holdout and (holdout.users, holdout.items, holdout.values, holdout.weights)
        return Checkpoint(folder, {"method": type(self).__name__} | parameters, inputs)

    def _begin_from(self, checkpoint: Checkpoint, job: Job) -> Training:
        """Begin as the checkpoint's run did, if there was one: with its seed and its choice for "auto"."""
        learned, parameters = checkpoint.notes.get("learned", {}), self.get_params()
        chosen = {name: value for name, value in learned.items() if parameters.get(name) == "auto"}
        seed = checkpoint.notes.setdefault("seed", job.seed)
        return replace(self, **chosen)._begin(replace(job, seed=seed))

    @on_models_threads
    def fit(
        self,
        data: Any,
        y: Any = None,
        *,
        user_features: Any = None,
        item_features: Any = None,
        validation: Any = None,
        init: "Model | None" = None,
        callback: Callable[[Record], Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Learn the factors afresh, and return the model.

        `data` is whatever `fastmf.read` takes, or (n, 2) pairs of ids with their values in `y`.
        `user_features` and `item_features` are frames or files of ids and attributes, or (ids, matrix).
        With `validation` data the fit stops once that no longer improves, and keeps its best epoch.
        `init` is a fitted model to start from; rows are matched by id.
        `callback` gets each epoch's entry of `history_`, and ends the fit by returning True.
        `checkpoint` is a folder in which every epoch is saved, and from which the same call resumes.
        """
        began = perf_counter()
        self._check_parameters()
        if init is not None and not isinstance(init, Model):
            raise TypeError(f"init must be a fitted fastmf model, not {type(init).__name__}")
        if init is not None and init.IMPLICIT != self.IMPLICIT:
            raise ValueError(f"init: {type(self).__name__} cannot start from {type(init).__name__}'s factors")
        sources = user_features, item_features
        if any(source is not None for source in sources):
            self._check_takes_features()
        start = None if init is None else init._fitted
        backend = data if isinstance(data, Backend) else self._backend(data, y)

        with blas_limit(1), closing(backend):
            if backend.summary.weight == 0:
                raise ValueError("there is nothing to fit: the data has no entry, or none with any weight")
            rows = backend.seen()
            seen = None if rows is None else Seen(rows.offsets, rows.indices)
            holdout = None if validation is None else self._validation(validation, backend)
            job = Job(backend, self._seed(), start, features_for_fit(sources, backend))
            saved = None if checkpoint is None else self._checkpoint(checkpoint, job, holdout)
            training = self._begin(job) if saved is None else self._begin_from(saved, job)
            loop = Loop(self.epochs, holdout, callback, self.verbose, began, saved)
            fitted, history = loop.run(training, type(self).__name__)
            extension = Extension(fitted, seen, in_place=True)
            for side, features in enumerate(job.features):
                if features is not None:
                    extension.add_features(side, features)
        self._adopt(extension.fitted, extension.seen, history)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        if not self.IMPLICIT:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
