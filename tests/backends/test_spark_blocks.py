"""The executors' steps, which need no Spark."""

import numpy as np
import pyarrow as pa
import pytest

import fastmf
from fastmf.backends.spark_blocks import Census, Merging, RepeatedPairError, Share
from fastmf.data.read.spark_frames import interactions_of


def user_blocks(columns, rule):
    """One block per user, from one piece per row."""
    roles = {role: role for role in columns}
    pieces = [interactions_of([batch], roles) for batch in pa.table(columns).to_batches(1)]
    users, items = Census.total(map(Census.of, pieces)).ids
    dealt = [
        pair for piece in pieces for pair in Share.of(piece, users, items).dealt(np.arange(len(users) + 1))
    ]
    return [Merging(rule).block(joined(dealt, at), slice(at, at + 1), len(items)) for at in range(len(users))]


def joined(dealt, block):
    return Share.joined([share for at, share in dealt if at == block])


@pytest.mark.parametrize("rule", ["last", "first", "sum", "mean", "max", "error"])
def test_repeats_are_refused_exactly_when_the_order_of_rows_would_matter(rule):
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(40):
        numbers = {"value": rng.integers(1, 3, 3) * 1.0, "weight": rng.choice([1.0, 1.0, 2.0], 3)}
        times = pa.array([[None, 1, 2][at] for at in rng.integers(3, size=3)], pa.int64())
        table = pa.table({"user": [4] * 3, "item": rng.choice([7, 7, 7, 8], 3), **numbers, "time": times})
        try:
            (block,) = user_blocks(dict(zip(table.column_names, table.columns, strict=True)), rule)
        except RepeatedPairError:
            block = None
        results = set()
        for order in ([0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]):
            if rule != "error":
                rows = (
                    fastmf.read(table.take(order), weight="weight", duplicates=rule)
                    .to_matrix("last", 1)
                    .by_user
                )
                results.add((*rows.values, *rows.weights))
        outcomes.add(refused := block is None)
        assert refused == (len(results) != 1)
        assert refused or results == {(*block.rows.values, *block.rows.weights)}
    assert (True in outcomes) == (rule not in ("sum", "mean"))


def test_item_blocks_are_the_transposed_user_blocks():
    columns = {"user": ["b", "a", "b", "c"], "item": [9, 9, 3, 5], "value": [1.0, 2.0, 3.0, 4.0]}
    cuts = np.array([0, 1, 3])
    dealt = [pair for block in user_blocks(columns, "last") for pair in block.by_column().dealt(cuts)]
    block = Merging().block(joined(dealt, 1), slice(1, 3), 3)
    assert (block.run, block.rows.offsets.tolist()) == (slice(1, 3), [0, 1, 3])
    assert (block.rows.indices.tolist(), block.rows.values.tolist()) == ([2, 0, 1], [4, 2, 1])


def test_a_census_counts_each_id_over_pieces_of_any_kind():
    pieces = [{"user": [5, 2**40, 5], "item": ["b", "a", "b"]}, {"user": [-1, 5], "item": ["c", "b"]}]
    census = Census.total(Census.of(fastmf.read(piece)) for piece in pieces)
    assert [ids.to_numpy().tolist() for ids in census.ids] == [[-1, 5, 2**40], ["a", "b", "c"]]
    assert [counts.tolist() for counts in census.counts] == [[1, 3, 1], [1, 3, 1]]
