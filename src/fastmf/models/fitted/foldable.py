"""What a fitted model can do with rows that it was not fitted on."""

from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastmf._system.checks import check_integer
from fastmf._system.threads import blas_limit, on_models_threads
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.top import Codes, Exclusions
from fastmf.data.matrix import Rows
from fastmf.data.read.reading import as_interactions
from fastmf.models.fitted.extending import Extension
from fastmf.models.fitted.fold_in import FoldIn
from fastmf.models.fitted.model import FittedModel
from fastmf.models.fitted.row_system import NewRows, RowSystem
from fastmf.models.fitted.side_features import SideFeatures
from fastmf.scoring.ranking import as_batch

if TYPE_CHECKING:
    import pyarrow as pa

ANONYMOUS = np.array([-1], np.int32)


class FoldableModel(FittedModel):
    def _row_system(self, new: NewRows) -> RowSystem:
        raise NotImplementedError

    @property
    def _duplicates(self) -> str:
        return "sum" if self.IMPLICIT else "last"

    @on_models_threads
    def fold_in(
        self, rows: Any = None, *, user_features: Any = None, item_features: Any = None, replace: bool = False
    ) -> Self:
        """A new model that also knows the users and items given. This one stays as it is.

        New users and items are solved against the fitted factors, and so are known users with entries for
        known items. Give such a user's whole history: the model holds no values, so for a seen item that
        `rows` leaves out it must go by its own prediction. With `replace=True` that item no longer counts,
        though it is still not recommended. Features need the columns that they had in the fit.

        >>> import fastmf
        >>> model = fastmf.ALS(rank=2).fit({"user": ["ann", "bo"], "item": [17, 42], "rating": [5, 2]})
        >>> model.fold_in({"user": ["cy"], "item": [17], "rating": [4]}).user_ids_.tolist()
        ['ann', 'bo', 'cy']
        """
        extension = Extension(self._fitted, self._seen)
        if rows is None and user_features is None and item_features is None:
            raise ValueError("there is nothing to fold in: give rows, user_features or item_features")
        with blas_limit(1):
            for side, source in enumerate((user_features, item_features)):
                if source is not None:
                    extension.add_features(side, SideFeatures.for_model(source, side, self._fitted))
            if rows is not None:
                self._require_values(data := as_interactions(rows, like=self))
                matrix = data.to_matrix(self._duplicates, self._threads)
                FoldIn(extension, matrix, self._row_system, replace, self._threads).run(self.verbose)
        model = copy(self)
        model._adopt(extension.fitted, extension.seen, self.history_)
        return model

    def _one_row(
        self, user: Codes, items: Codes, values: Any, weights: Any, also: Codes
    ) -> tuple[NewRows, Any]:
        """A user's entries for known items, and their values. The neighbours end with the items in `also`."""
        factors, usable = self._factors, (items >= 0) & self._factors.items.known[items]
        kept = np.flatnonzero(usable & (values > 0) if self.IMPLICIT else usable)
        neighbors = np.concatenate([items[kept], also])
        rows = Rows(
            np.array([0, len(kept)], np.int64),
            np.arange(len(kept), dtype=np.int32),
            (values[kept] - factors.mean).astype(np.float32),
            None if weights is None else weights[kept],
            len(neighbors),
        )
        new = NewRows(USERS, rows, factors.users, user, factors.items, neighbors, factors.mean, 1)
        return new, values[kept]

    def recommend_for(
        self, items: Any, values: Any = None, n: int = 10, *, allow: Any = None, deny: Any = None
    ) -> "pa.Table":
        """The `n` best other items for an anonymous user with this basket: a table of item, score, rank.

        `values` are the basket's ratings or counts; without them each item has the highest rating, or a
        count of 1. Unknown items are passed over. The model is not changed.
        """
        import pyarrow as pa

        factors, ranker = self._factors, self._ranker
        codes = factors.locate(ITEMS, items)
        usual = 1.0 if factors.bounds is None else factors.bounds[1]
        values = np.full(len(codes), usual) if values is None else np.asarray(values, np.float64)
        if (
            values.shape != codes.shape
            or not np.isfinite(values).all()
            or (self.IMPLICIT and (values < 0).any())
        ):
            raise ValueError("values must hold one finite number per item, and a count cannot be negative")
        if len(set(codes.tolist())) < len(codes):
            codes, last, places = np.unique(codes[::-1], return_index=True, return_inverse=True)
            values = np.bincount(places, values[::-1]) if self.IMPLICIT else values[::-1][last]
        new = self._one_row(ANONYMOUS, codes, values, None, codes[:0])[0]
        vector, bias = (
            self._row_system(new).solved(new) if len(new.neighbors) else (ranker.stranger[None], [0])
        )
        basket = Exclusions(new.rows.offsets[:1], new.rows.offsets[1:], new.neighbors)
        hits = ranker.candidates(allow, deny).top(vector, check_integer("n", n, 1), basket, 1)
        scores = hits.scores + np.float64(factors.mean + float(bias[0]))
        return pa.Table.from_batches(
            [as_batch(item=self.item_index.take(hits.labels), score=scores, rank=hits.ranks)]
        )

    @on_models_threads
    def explain(self, user: Any, item: Any, rows: Any, n: int = 10) -> "pa.Table":
        """Which of a user's items add most to their score for `item`: a table of item, value, contribution.

        `rows` are interactions that include the user's. All the contributions add up to the score, less what
        does not depend on the user's values: the mean, the item's bias and the prior.
        """
        import pyarrow as pa

        target, data = self._factors.locate(ITEMS, [item], "error"), as_interactions(rows, like=self)
        self._require_values(data)
        code = data.user_index.locate([user], "user")
        matrix = data.take(data.user_codes == code).to_matrix(self._duplicates, 1)
        if len(matrix.by_user.indices) == 0:
            raise ValueError(f"rows has no entry of the user {user!r}")
        items = self._factors.locate(ITEMS, matrix.items.take(matrix.by_user.indices))
        values, own = matrix.by_user.values + np.float64(matrix.origin), self._factors.locate(USERS, [user])
        new, values = self._one_row(own, items, values, matrix.by_user.weights, target)
        nonnegative = self._fitted.learned.get("nonnegative", False)
        shares = self._row_system(new).contributions(new, len(new.neighbors) - 1, nonnegative)
        order = np.argsort(-shares, kind="stable")[: check_integer("n", n, 1)]
        batch = as_batch(
            item=self.item_index.take(new.neighbors[order]), value=values[order], contribution=shares[order]
        )
        return pa.Table.from_batches([batch])
