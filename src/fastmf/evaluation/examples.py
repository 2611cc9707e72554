"""Some users' lists beside what they had and what they went on to choose, as HTML."""

from itertools import zip_longest

import numpy as np

from fastmf._system.display import html_table
from fastmf.backends.base import ITEMS, USERS
from fastmf.backends.dense import Codes
from fastmf.data.features.labels import Names
from fastmf.fitted.scorer import Scorer
from fastmf.selection.holdout import Holdout


def example_lists(scorer: Scorer, holdout: Holdout, count: int, k: int, names: dict[str, Names]) -> list[str]:
    """A table for each of `count` random users whom the model knows, so that none is picked to flatter it."""
    catalog = holdout.catalog
    suitable = np.flatnonzero(holdout.relevant.counts[: catalog.shape[USERS]])
    chosen = np.random.default_rng(0).permutation(suitable)[:count].astype(np.int32)

    def labels(side: int, role: str, codes: Codes) -> list[str]:
        ids = catalog.sides[side].ids.take(codes)
        titles = names[role].of(ids).to_pylist() if role in names else [None] * len(ids)
        return [title or str(one) for one, title in zip(ids.to_pylist(), titles, strict=True)]

    tables = []
    for user in chosen[:, None]:
        listed = scorer.top(user, holdout.request(user, k), holdout.context).labels
        later = holdout.relevant.of(user).items
        marks = np.where(np.isin(listed, later), "✓ ", "")
        had = np.empty(0, np.int32) if catalog.seen is None else catalog.events_of(user).items
        columns = (
            list(dict.fromkeys(labels(ITEMS, "item", had[::-1])))[:k],
            [mark + label for mark, label in zip(marks, labels(ITEMS, "item", listed), strict=True)],
            labels(ITEMS, "item", later[later < catalog.shape[ITEMS]][:k]),
        )
        heading = (
            f"User {labels(USERS, 'user', user)[0]} had",
            "was offered",
            f"and chose {len(later):,}, such as",
        )
        tables.append(html_table(zip_longest(*columns, fillvalue=""), heading))
    return tables
