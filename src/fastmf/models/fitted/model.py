"""What a fitted model can answer, whichever method fitted it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastmf._system.checks import check_integer
from fastmf._system.estimator import Estimator
from fastmf._system.progress import progress
from fastmf._system.threads import on_models_threads, thread_count
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Doubles, Floats
from fastmf.backends.top import Codes, Exclusions
from fastmf.data.ids.arrays import IdArray, normalized
from fastmf.data.ids.index import Ids
from fastmf.data.interactions import Described
from fastmf.data.read.reading import as_interactions, read_pairs
from fastmf.data.read.spark_frames import SparkEntries, is_spark
from fastmf.models.fitted.state import Fitted
from fastmf.scoring.factors import ROLES, Factors
from fastmf.scoring.holdout import Holdout
from fastmf.scoring.ranking import Ranker, as_batch
from fastmf.scoring.seen import Seen

if TYPE_CHECKING:
    import pyarrow as pa


def _table(batches: Iterator["pa.RecordBatch"]) -> "pa.Table":
    import pyarrow as pa

    return pa.Table.from_batches(list(batches))


@dataclass(eq=False, repr=False)
class FittedModel(Estimator):
    IMPLICIT: ClassVar[bool] = False

    n_threads: int | None = field(default=None, kw_only=True)
    verbose: bool | None = field(default=None, kw_only=True)

    def _adopt(self, fitted: Fitted, seen: Seen | None, history: list[dict[str, Any]]) -> None:
        self._state, self._seen, self.history_ = fitted, seen, history
        self._rankers: dict[int | None, Ranker] = {}

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rankers": {}}

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()
        return self._state

    @property
    def _factors(self) -> Factors:
        return self._fitted.factors

    @property
    def _threads(self) -> int:
        return thread_count(self.n_threads)

    @property
    def _ranker(self) -> Ranker:
        if self._fitted and self.n_threads not in self._rankers:
            self._rankers = {self.n_threads: Ranker(self._factors, self._threads)}
        return self._rankers[self.n_threads]

    @property
    def user_index(self) -> Ids:
        return self._factors.users.ids

    @property
    def item_index(self) -> Ids:
        return self._factors.items.ids

    @property
    def user_ids_(self) -> NDArray[Any]:
        return self.user_index.to_numpy()

    @property
    def item_ids_(self) -> NDArray[Any]:
        return self.item_index.to_numpy()

    @property
    def user_factors_(self) -> Floats:
        return self._factors.users.vectors

    @property
    def item_factors_(self) -> Floats:
        return self._factors.items.vectors

    @property
    def user_biases_(self) -> Floats:
        return self._factors.users.biases

    @property
    def item_biases_(self) -> Floats:
        return self._factors.items.biases

    @property
    def global_mean_(self) -> float:
        return self._factors.mean

    @property
    def rank_(self) -> int:
        return self._factors.rank

    @on_models_threads
    def _locate_pairs(self, users: Any, items: Any, unknown: str) -> tuple[Codes, Codes]:
        factors = self._factors
        if items is None:
            users, items = read_pairs(users, like=self)
        rows, columns = factors.locate(USERS, users, unknown), factors.locate(ITEMS, items, unknown)
        if len(rows) != len(columns):
            if 1 not in (len(rows), len(columns)):
                raise ValueError(f"{len(rows):,} users and {len(columns):,} items do not make pairs")
            rows, columns = (np.ascontiguousarray(codes) for codes in np.broadcast_arrays(rows, columns))
        return rows, columns

    def predict(self, users: Any, items: Any = None, *, unknown: str = "fallback") -> Doubles:
        """One prediction per pair, for ratings clipped to the range seen.

        Give the ids of n users and of n items (one id stands for all n), or one argument that holds pairs:
        a frame, a file or an (n, 2) array. A pair with an unknown id gets the mean and the other's bias;
        with `unknown="error"` it raises.
        """
        return self._factors.predict(*self._locate_pairs(users, items, unknown), self._threads)

    def _lacks_ratings(self, data: Described | SparkEntries) -> bool:
        return not self.IMPLICIT and "user" in data.columns and "value" not in data.columns

    def _require_values(self, data: Described | SparkEntries) -> None:
        if self._lacks_ratings(data):
            raise ValueError(
                f"{type(self).__name__} needs ratings, but the data has only pairs: "
                "give the values, or use ImplicitALS"
            )

    def _holdout(self, data: Any, y: Any = None, seen: Seen | None = None) -> Holdout:
        ids = self.user_index, self.item_index
        holdout = Holdout.of(as_interactions(data, y, like=self), ids, self.IMPLICIT, seen, self._threads)
        if max(codes.max() for codes in holdout.pairs) < 0:
            raise ValueError("the model knows none of the held-out data's users and none of its items")
        return holdout

    @on_models_threads
    def score(self, data: Any, y: Any = None) -> float:
        """Higher is better, as scikit-learn expects: R² for ratings, NDCG@10 for implicit data."""
        self._require_values(data := as_interactions(data, y, like=self))
        held = self._holdout(data, None, self._seen_with(None) if self.IMPLICIT else None)
        value = held.measure(self._factors)[0]
        if self.IMPLICIT:
            return value
        variance = float(np.cov(held.values, aweights=held.weights, bias=True))
        return 1 - value**2 / variance if variance else float(value == 0)

    def _seen_with(self, more: Any) -> Seen:
        """What the model knows to be seen, and the pairs of `more`."""
        if more is not None:
            given = Seen.of_pairs(*self._locate_pairs(more, None, "fallback"), len(self.user_index))
            return given if self._seen is None else self._seen.union(given)
        if self._seen is None:
            raise ValueError(
                "this model does not hold who saw what: give the interactions as seen=, "
                "or keep seen items with exclude_seen=False"
            )
        return self._seen

    def _exclusions(self, codes: Codes, ids: IdArray, more: Any) -> Exclusions:
        if more is None:
            return self._seen_with(None).exclusions(codes)
        # `more` may also tell what users have seen whom the model does not know.
        given = as_interactions(more, like=self)
        items = self.item_index.locate(given.item_index, "item")[given.item_codes]
        listed = Seen.of_pairs(given.user_codes, items, given.shape[USERS])
        asked = listed.of(given.user_index.locate(ids, "user"))
        if self._seen is not None:
            asked = asked.union(self._seen.of(codes))
        return asked.exclusions(np.arange(len(codes), dtype=np.int32))

    def _asked(self, side: int, ids: Any, unknown: str) -> tuple[Codes, IdArray]:
        index = self._factors.sides[side].ids
        if ids is None:
            return np.arange(len(index), dtype=np.int32), index.sorted
        asked = normalized(ids, ROLES[side])
        return self._factors.locate(
            side, ids if type(ids) is list and len(ids) == 1 else asked, unknown
        ), asked

    def recommend(self, users: Any = None, n: int = 10, **options: Any) -> "pa.Table":
        """The `n` best items for each of `users`, or for everyone: a table of user, item, score, rank.

        Users come in the order asked; equal scores in the order of the item ids. Scores are not clipped.
        The options are those of `iter_recommend`. If `seen` is a Spark DataFrame, so is the result.
        """
        if is_spark(options.get("seen")):
            from fastmf.models.fitted.spark_recommending import recommend_on_spark

            return recommend_on_spark(self, users, n=n, **options)
        return _table(self.iter_recommend(users, n, **options))

    @on_models_threads
    def iter_recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        exclude_seen: bool = True,
        seen: Any = None,
        allow: Any = None,
        deny: Any = None,
        unknown: str = "fallback",
    ) -> Iterator["pa.RecordBatch"]:
        """`recommend` in batches of bounded size.

        Items that a user has seen in the fit, or in the interactions `seen`, are left out. So are the items
        in `deny` and, if it is given, those not in `allow`. An unknown user gets the overall best items;
        with `unknown="error"` it raises.
        """
        ranker, n = self._ranker, check_integer("n", n, 1)
        codes, ids = self._asked(USERS, users, unknown)
        candidates = ranker.candidates(allow, deny)
        excluded = self._exclusions(codes, ids, seen) if exclude_seen else Exclusions.none(len(codes))

        def batches() -> Iterator["pa.RecordBatch"]:
            with progress("recommend", len(codes), " users", len(codes) > 1000 and self.verbose) as advance:
                for run, hits in ranker.recommendations(codes, n, excluded, candidates):
                    scores = hits.scores + ranker.user_offsets(codes[run])[hits.queries]
                    owners = ids.take(hits.queries + np.int32(run.start))
                    yield as_batch(
                        user=owners, item=self.item_index.take(hits.labels), score=scores, rank=hits.ranks
                    )
                    advance(run.stop - run.start)

        return batches()

    def _similar(self, side: int, ids: Any, n: int) -> Iterator["pa.RecordBatch"]:
        ranker, n = self._ranker, check_integer("n", n, 1)
        codes, index = self._asked(side, ids, "error")[0], ranker.factors.sides[side].ids
        with progress(
            "neighbours", len(codes), f" {ROLES[side]}s", len(codes) > 1000 and self.verbose
        ) as advance:
            for run, hits in ranker.neighbors(side, codes, n):
                asked = {ROLES[side]: index.take(codes[run][hits.queries])}
                yield as_batch(**asked, neighbor=index.take(hits.labels), score=hits.scores, rank=hits.ranks)
                advance(run.stop - run.start)

    def similar_items(self, items: Any = None, n: int = 10) -> "pa.Table":
        """The `n` nearest others by the cosine of their vectors: a table of item, neighbor, score, rank."""
        return _table(self._similar(ITEMS, items, n))

    def similar_users(self, users: Any = None, n: int = 10) -> "pa.Table":
        """The `n` nearest others by the cosine of their vectors: a table of user, neighbor, score, rank."""
        return _table(self._similar(USERS, users, n))

    def save(self, path: str | os.PathLike[str], *, seen: bool = True) -> None:
        """Write one safetensors file, atomically. `seen=False` leaves out who saw what."""
        from fastmf.models.fitted.model_file import Contents, write

        fitted, kept = self._fitted, self._seen if seen else None
        write(path, Contents(type(self).__name__, self.get_params(), self.history_, fitted, kept))
