"""Judging a model on Spark's executors, each block of users by itself. Only ids and sums come back."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add

from fastmf._system.threads import thread_count
from fastmf.backends.base import ITEMS, SIDES, USERS
from fastmf.backends.spark import census_of, pieces_of
from fastmf.backends.spark_cluster import Cluster
from fastmf.data.interactions import Interactions
from fastmf.data.read.reading import as_interactions
from fastmf.data.read.spark_frames import SparkEntries, is_spark
from fastmf.evaluation.tally import Judgement
from fastmf.fitted.arguments import Data
from fastmf.fitted.fitted_model import FittedModel
from fastmf.fitted.spark_lists import Labelled, UserBlocks, check_id_types, no_entries, seen_entries
from fastmf.selection.holdout import NOTHING_KNOWN, NOTHING_TO_SCORE, Holdout, left_out_by

Judge = Callable[[Holdout], Judgement]


def judged_on_spark(
    held: SparkEntries, model: FittedModel, exclude_seen: bool, seen: Data | None, judge: Judge
) -> Judgement:
    """`judge` of `held_out` with these arguments."""
    catalog, seen_on_spark = model.catalog, None
    if is_spark(seen):
        seen_on_spark = seen_entries(seen, model)
        check_id_types(seen_on_spark, catalog)
        seen = no_entries(seen_on_spark, catalog.user_index, catalog.item_index)
    elif seen is not None:
        seen = as_interactions(seen, like=catalog)
    left_out_by(model, exclude_seen, seen)  # It reports bad options before any work.

    cluster = Cluster(held.frame.sparkSession)
    with cluster, pieces_of(held, are_counts=False).kept() as pieces:
        census = census_of(pieces, cluster)
        if len(census.ids[USERS]) == 0:
            raise ValueError(NOTHING_TO_SCORE)
        if all(catalog.locate(side, census.ids[side]).max() < 0 for side in SIDES):
            raise ValueError(NOTHING_KNOWN)
        blocks, items = UserBlocks.of(census.ids[USERS], cluster), census.ids[ITEMS]
        dealt = blocks.deal("held", pieces, items, cluster)
        if seen_on_spark is not None:
            seen_pieces = pieces_of(seen_on_spark, are_counts=False)
            dealt = dealt.union(blocks.deal("seen", seen_pieces, catalog.item_index, cluster))
        like = no_entries(held, *census.ids)
        parcel = cluster.send(partial(_judged, model, blocks, like, exclude_seen, seen, judge))
        parts = list(dealt.grouped(len(blocks), lambda block, rows: parcel.open()(block, rows)).fetch())
    if not any(has_weight for _, has_weight in parts):
        raise ValueError(NOTHING_TO_SCORE)
    return reduce(add, (judgement for judgement, _ in parts))


def _judged(
    model: FittedModel,
    blocks: UserBlocks,
    like: Interactions,
    exclude_seen: bool,
    seen: Data | None,
    judge: Judge,
    block: int,
    dealt: list[Labelled],
) -> Iterator[tuple[int, tuple[Judgement, bool]]]:
    """With whether any entry has weight. A block without an entry is no fault, and gives nothing."""
    held = blocks.gathered(block, "held", dealt, like)
    if model.catalog.implicit:
        held = held.take(held.values > 0)
    if len(held) == 0:
        return
    if isinstance(seen, Interactions) and any(label == "seen" for label, _ in dealt):
        seen = blocks.gathered(block, "seen", dealt, seen)
    catalog, left_out = left_out_by(model, exclude_seen, seen)
    holdout = Holdout.of(replace(held, weights=None), catalog, left_out, thread_count(None))
    has_weight = held.weights is None or bool(held.weights.any())
    yield 0, (judge(replace(holdout, weights=held.weights)), has_weight)
