"""The back end for entries on a Spark cluster: the executors hold blocks of rows, the driver the factors."""

import math
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmf._system.limits import require_memory
from fastmf._system.threads import thread_count
from fastmf.backends import spark_blocks as blocks
from fastmf.backends.base import ITEMS, SIDES, USERS, Backend, Result, Work
from fastmf.backends.cpu import sampled_users
from fastmf.backends.dense import Floats, zeros
from fastmf.backends.equations import Embedding, Equations, add_neighbors, solve_rows
from fastmf.backends.grid import balanced_cuts
from fastmf.backends.spark_blocks import Block, Census
from fastmf.backends.spark_sending import Sender, aligned_copy, received
from fastmf.backends.summary import Summary
from fastmf.data.compressing import choose_origin
from fastmf.data.ids.index import Ids
from fastmf.data.matrix import Matrix, Rows, offsets_of
from fastmf.data.read.spark_frames import SparkEntries

BLOCK_ENTRIES = 1 << 23
ROW_ENTRIES = 16  # A row's vector costs a task about as much as this many entries.
MAX_BLOCKS = 1 << 16


def block_count(context: Any, needed: float) -> int:
    """Whole waves of one block per core, since every task has a fixed cost."""
    cores = context.defaultParallelism
    return min(MAX_BLOCKS, cores * max(1, math.ceil(needed / cores)))


def _raising(result: Any) -> Any:
    if isinstance(result, Exception):
        raise result
    return result


class SparkBackend(Backend):
    """`default_duplicates` is as in `Interactions.to_matrix`. Call `close` to free the executors' memory."""

    def __init__(self, source: SparkEntries, default_duplicates: str, n_threads: int) -> None:
        self.context, self.n_threads = source.frame.sparkSession.sparkContext, n_threads
        self.weighted = "weight" in source.columns
        self.layout = source.layout
        self._sender, self._held = Sender(self.context), ExitStack()
        self._held.callback(self._sender.withdraw)
        try:
            self._build(source, source.duplicates or default_duplicates, default_duplicates == "sum")
        except BaseException:
            self.close()
            raise

    def _build(self, source: SparkEntries, rule: str, are_counts: bool) -> None:
        check = partial(blocks.checked_pieces, columns=source.columns, are_counts=are_counts)
        cells = self._kept(source.frame.mapInArrow(check, "piece binary").rdd)
        pieces = cells.map(lambda row: pickle.loads(row[0]))
        depth = max(2, math.ceil(math.log(max(pieces.getNumPartitions(), 1), 8)))
        census = _raising(pieces.map(Census.of).treeAggregate(None, blocks.added, blocks.added, depth))
        if census is None:
            raise ValueError("there is nothing to fit: the DataFrame has no entry")
        self.ids, self.origin = (
            tuple(census.ids),
            0.0 if are_counts else choose_origin(census.low, census.high, rule),
        )

        user_cuts, item_cuts = (
            np.unique(balanced_cuts(sizes, block_count(self.context, sizes.sum() / BLOCK_ENTRIES)))
            for sizes in (counts + ROW_ENTRIES for counts in census.counts)
        )
        ids, origin, n_users = self.context.broadcast(census.ids), self.origin, self.shape[USERS]
        self._held.callback(ids.destroy)
        users = self._regrouped(
            pieces.flatMap(lambda data: blocks.by_user(data, ids.value, user_cuts)),
            user_cuts,
            lambda at, shares: blocks.user_block(
                at, shares, user_cuts, ids.value, rule, origin=origin, drop_zeros=are_counts
            ),
        )
        items = self._regrouped(
            users.flatMap(lambda block: block.by_column(item_cuts)),
            item_cuts,
            partial(blocks.item_block, cuts=item_cuts, n_users=n_users),
        )
        self._blocks, self._digests, counts = (users, items), [], []
        for side in SIDES:
            facts = [_raising(found) for found in self._blocks[side].map(partial(_facts, side)).collect()]
            digests, row_counts, summaries = zip(*facts, strict=True)
            self._digests.append(digests)
            counts.append(np.concatenate(row_counts))
            if side == USERS:
                self._summary = reduce(add, summaries)
                cells.unpersist()
        self._counts = counts[USERS], counts[ITEMS]

    def _kept(self, rdd: Any) -> Any:
        from pyspark import StorageLevel

        # Python's partitions are bytes already. As "deserialized" ones they are not compressed and copied.
        self._held.callback(rdd.unpersist)
        return rdd.persist(StorageLevel(useDisk=True, useMemory=True, useOffHeap=False, deserialized=True))

    def _regrouped(self, shares: Any, cuts: NDArray[np.int64], build: Callable[..., Any]) -> Any:
        return self._kept(shares.partitionBy(len(cuts) - 1, int).mapPartitionsWithIndex(build))

    def close(self) -> None:
        with suppress(Exception):  # If the session has ended, it has freed everything.
            self._held.close()

    def _each_block(self, side: int, work: Callable[..., Any], *shared: Any) -> list[Any]:
        """work(block, *shared) for each block, in one job. Tasks may run twice: `work` changes nothing."""
        packed = self._sender.pack(shared)
        results = (
            self._blocks[side].map(lambda block: (block.digest, work(block, *received(packed)))).collect()
        )
        if tuple(digest for digest, _ in results) != self._digests[side]:
            raise ValueError(blocks.CHANGED)
        return [result for _, result in results]

    @property
    def summary(self) -> Summary:
        return self._summary

    @property
    def counts(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return self._counts

    def solve(self, side: int, equations: Equations, own: Embedding, other: Embedding) -> float:
        moments, objective = self.moments(1 - side, other), 0.0
        for run, solved, part in self._each_block(side, _solve, equations, own, other, moments):
            own.vectors[run], objective = solved.vectors, objective + part
            if own.biases is not None:
                own.biases[run] = solved.biases
        return objective

    def add_neighbors(self, side: int, vectors: Floats, weighted: bool = False) -> Floats:
        sums = self._each_block(side, _add_neighbors, vectors, weighted)
        return np.concatenate(sums, out=zeros(self.shape[side], vectors.shape[1]))

    def map_rows(self, side: int, work: Work[Result], n_bytes: int) -> Iterator[tuple[slice, Result]]:
        return iter(self._each_block(side, _map_rows, work))

    def rows_of(self, users: NDArray[np.integer], purpose: str) -> Rows:
        """These users' rows, brought to the driver. The users ascend."""
        counts = self.counts[USERS][users]
        require_memory(32 * counts.sum(), purpose)
        arrays = [np.concatenate(parts) for parts in zip(*self._each_block(USERS, _take, users), strict=True)]
        weights = arrays[2] if self.weighted else None
        return Rows(offsets_of(counts), arrays[0], arrays[1], weights, self.shape[ITEMS])

    def sample(self, max_entries: int, seed: int) -> Matrix:
        users = sampled_users(self.counts[USERS], max_entries, seed)
        rows = self.rows_of(users, 'the sample on which "auto" is chosen')
        return Matrix(self.ids[USERS].subset(users), self.ids[ITEMS], rows, self.origin)

    def seen_by(self, users: Ids) -> Rows:
        wanted = users.locate(self.ids[USERS], "user") >= 0
        rows = self.rows_of(np.flatnonzero(wanted), "what the validation data's users have seen")
        return replace(rows, offsets=offsets_of(self.counts[USERS] * wanted))

    def fingerprint(self) -> str:
        return f"{sum(self._each_block(USERS, _entry_hashes)) % 2**64:x}"


def _facts(side: int, block: Any) -> Any:
    if isinstance(block, Exception):
        return block
    return block.digest, block.rows.counts, Summary.of(block.rows) if side == USERS else None


def _solve(block: Block, equations: Equations, own: Embedding, other: Embedding, moments: Floats) -> Any:
    start = own[block.run]
    own = Embedding(aligned_copy(start.vectors), None if start.biases is None else start.biases.copy())
    return (
        block.run,
        own,
        solve_rows(block.rows, equations[block.run], own, other, moments, thread_count(None)),
    )


def _add_neighbors(block: Block, vectors: Floats, weighted: bool) -> Floats:
    return add_neighbors(block.rows, vectors, weighted, thread_count(None))


def _map_rows(block: Block, work: Work[Result]) -> tuple[slice, Result]:
    return block.run, work(block.run, block.rows, thread_count(None))


def _take(block: Block, users: NDArray[np.integer]) -> list[NDArray[Any]]:
    first, stop = np.searchsorted(users, [block.run.start, block.run.stop])
    return block.rows.take(users[first:stop] - block.start).entry_arrays


def _entry_hashes(block: Block) -> int:
    """A sum over the entries, so that a cluster of another size, with other blocks, gets the same total."""
    hashes = block.row_codes().astype(np.uint64)
    for array in block.rows.entry_arrays:
        hashes = hashes << 32 ^ hashes >> 32 ^ array.view(np.uint32)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
            hashes *= np.uint64(factor)
            hashes ^= hashes >> 29
    return int(hashes.sum())
