"""Getting data in, beside pandas, Polars and SciPy: python -m bench.reading --help"""

import gzip
import tempfile
import uuid
from functools import cache
from pathlib import Path

import click
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp
from pyarrow import csv

import fastmf
from bench import datasets
from bench.harness import beside_best, best_seconds, measured, show
from bench.scale import in_new_process
from fastmf._system.files import replacing
from fastmf.backends.base import ITEMS
from fastmf.data.features.encoding import FeatureEncoder
from fastmf.data.features.table import read_features
from fastmf.data.ids.index import Ids

FILES, MATRICES = ("csv", "csv.gz", "parquet"), ("csr", "csc", "coo")
FORMS = (*FILES, "pandas", "polars", "arrow", *MATRICES)
KINDS = ("dense", "sparse", "text", "uuid")
# Data, form, kind of ids, order of the rows.
CASES = [
    *[(data, form, "dense", "sorted") for data in ("1k", "1m", "10m") for form in FORMS],
    *[("10m", form, "dense", "shuffled") for form in ("csv", "pandas", "coo")],
    *[("1m", form, kind, "shuffled") for kind in KINDS[1:] for form in ("csv", "parquet", "polars")],
    *[("10m", form, kind, "shuffled") for kind in KINDS[1:] for form in ("csv", "parquet", "pandas")],
    *[("10m", "arrow", kind, "sorted") for kind in KINDS[1:]],
    *[(data, "csr", "dense", "sorted") for data in ("wide", "whale", "catalog")],
    *[(data, "pandas", "sparse", "shuffled") for data in ("wide", "whale", "catalog")],
    ("catalog", "polars", "uuid", "shuffled"),
]
ratings = cache(datasets.load)


def spelled(codes, kind):
    rng, n = np.random.default_rng(0), int(codes.max()) + 1
    if kind in ("dense", "sparse"):
        return np.int64(codes) if kind == "dense" else rng.integers(2**63, size=n)[codes]
    if kind == "text":
        return pa.array([f"u{number}" for number in rng.permutation(n)]).take(codes)
    bits = rng.bytes(16 * n)
    return pa.array([str(uuid.UUID(bytes=bits[at : at + 16])) for at in range(0, 16 * n, 16)]).take(codes)


def ordered(data, order):
    rows = ratings(data)
    return rows if order == "sorted" else rows.take(np.random.default_rng(0).permutation(len(rows.user)))


def source(data, form, kind, order):
    def table():
        user, item, value = ordered(data, order)
        return pa.table(
            {"user": spelled(user, kind), "item": spelled(item, kind), "rating": np.float64(value)}
        )

    def write(path):
        if form == "csv.gz":
            path.write_bytes(gzip.compress(source(data, "csv", kind, order).read_bytes(), 6))
        elif form == "csv":
            csv.write_csv(table(), path, csv.WriteOptions(quoting_style="none"))
        else:
            pq.write_table(table(), path)

    if form in MATRICES:
        return ordered(data, order).matrix().asformat(form)
    if form in FILES:
        return datasets.cached(f"reading-{data}-{kind}-{order}.{form}", write)
    return FRAMES[form](source(data, "parquet", kind, order))


def in_pandas(given):
    if isinstance(given, Path):
        return pd.read_parquet(given) if given.suffix == ".parquet" else pd.read_csv(given, engine="pyarrow")
    return given if isinstance(given, pd.DataFrame) else given.to_pandas()


def in_polars(given):
    if isinstance(given, Path):
        return pl.read_parquet(given) if given.suffix == ".parquet" else pl.read_csv(given)
    return given if isinstance(given, pl.DataFrame) else pl.DataFrame(given)


FRAMES = {"pandas": in_pandas, "polars": in_polars, "arrow": pq.read_table}


def pandas_codes(given):
    frame = in_pandas(given)
    return frame["rating"].to_numpy(np.float32), tuple(
        frame[name].factorize()[0] for name in ("user", "item")
    )


def polars_codes(given):
    """Polars has no quick way to number integers, so it leaves those to pandas."""
    frame, names = in_polars(given), ("user", "item")
    if frame["user"].dtype == pl.String:
        both = frame.select(pl.col(name).cast(pl.Categorical(pl.Categories.random())) for name in names)
        codes = tuple(both[name].to_physical().to_numpy() for name in names)
    else:
        codes = tuple(pd.factorize(frame[name].to_numpy())[0] for name in names)
    return frame["rating"].cast(pl.Float32).to_numpy(), codes


def both_ways(matrix, first):
    """Going by columns first can spare SciPy a sort."""
    one = first(matrix)
    return one, one.tocsc() if first is sp.csr_array else one.tocsr()


def ready(given):
    return fastmf.ALS()._backend(given).rows(ITEMS)


def peers(given):
    """Each way's seconds from the source to both matrices."""
    ways, matrix = {"SciPy": 0}, given
    if not sp.issparse(given):
        ways = {"pandas": best_seconds(pandas_codes, given), "Polars": best_seconds(polars_codes, given)}
        matrix = polars_codes(given)
    building = min(best_seconds(both_ways, matrix, first) for first in (sp.csr_array, sp.csc_array))
    return {name: coding + building for name, coding in ways.items()}


@click.group(chain=True)
def main():
    """Every library uses all cores. A ratio is the peer's time over fastmf's."""


@main.command()
@click.option("--only", multiple=True, help='Words that a case must all have, as "10m csv". Repeatable.')
def matrices(only):
    """From a source to id maps and compressed rows by user and by item."""
    rows = {}
    for case in CASES:
        if not only or any(set(words.split()) <= set(case) for words in only):
            given = source(*case)
            rows[" ".join(case)] = beside_best(best_seconds(ready, given), peers(given))
    show("From a source to both matrices", rows)


def growth(*case):
    given = source(*case)
    ready(source("1k", *case[1:]))
    with measured() as result:
        ready(given)
    return {"ms": 1e3 * best_seconds(ready, given), "peak MB": result["peak MB"]}


@main.command()
def tenfold():
    """Time and added memory at 1, 10 and 100 M entries."""
    rows = {}
    for kind in [("parquet", "dense", "sorted"), ("pandas", "sparse", "shuffled")]:
        for data in ("1m", "10m", "100m"):
            source(data, "parquet", *kind[1:])
            rows[" ".join((data, *kind))] = in_new_process(growth, data, *kind)
    given = source("100m", "parquet", "dense", "sorted")
    rows["100m parquet dense sorted"] |= beside_best(
        rows["100m parquet dense sorted"]["ms"] / 1e3, peers(given)
    )
    show("Ten times the data", rows)


@main.command()
def splits():
    """The peers take no care to keep a repeated pair on one side."""
    rng, rows = np.random.default_rng(0), {}

    def parted(frame, held):
        held = frame.select(held).to_series()
        return frame.filter(~held), frame.filter(held)

    masks = {
        "random": lambda frame: pl.Series(rng.random(len(frame)) < 0.2),
        "user": lambda frame: (pl.int_range(pl.len()).shuffle() < 0.2 * pl.len()).over("user"),
        "time": lambda frame: pl.col("time") > pl.col("time").quantile(0.8),
    }
    for order in ("sorted", "shuffled"):
        frame = pl.DataFrame(ordered("10m", order)._asdict())
        frame = frame.with_columns(time=rng.integers(10**9, size=len(frame), dtype=np.int32))
        data = fastmf.read(frame)
        for by, mask in masks.items():
            theirs = best_seconds(lambda frame, mask: parted(frame, mask(frame)), frame, mask)
            rows[f"{by}, 10m {order}"] = beside_best(best_seconds(data.split, 0.2, by), {"Polars": theirs})
    show("Splits", rows)


@main.command()
def lookups():
    """The codes of one id and of a million, among 100,000 known ones."""
    codes, rows = np.random.default_rng(0).integers(100_000, size=10**6), {}
    for kind in KINDS:
        asked = pa.array(spelled(codes, kind))
        ids, column = fastmf.read({"user": asked, "item": codes}).user_index, asked.to_pandas()
        index, few = pd.Index(ids.to_numpy()), asked[:1000].to_pylist()
        known, mapping = pa.array(ids.to_numpy()), {one: code for code, one in enumerate(index)}

        def each(function, few=few):
            return best_seconds(lambda: [function(one) for one in few]) / len(few)

        ours = each(lambda one, ids=ids: ids.locate([one], "user"))
        rows[f"one, {kind}"] = beside_best(
            ours, {"dict": each(lambda one, codes=mapping: np.array([codes[one]]))}
        )
        theirs = {
            "pandas": best_seconds(index.get_indexer, column),
            "Arrow": best_seconds(pc.index_in, asked, known),
        }
        rows[f"a million, {kind}"] = beside_best(best_seconds(ids.locate, column, "user"), theirs)
    show("Looking up ids", rows)


@main.command()
def features():
    """Two numbers, a category and tags as columns. scikit-learn's are left sparse and uncentred."""
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

    def encoded(frame, known):
        table = read_features(frame, "item", known)
        return FeatureEncoder.of(table, np.arange(len(frame))).encode(table)

    rng, rows = np.random.default_rng(0), {}
    for n in (10_000, 300_000):
        genres = ["|".join(f"g{tag}" for tag in tags) for tags in rng.integers(20, size=(n, 3))]
        numbers = {"item": np.arange(n), "price": rng.lognormal(size=n), "year": rng.integers(1900, 2025, n)}
        frame = pd.DataFrame(
            numbers | {"brand": [f"b{one}" for one in rng.zipf(1.5, n) % 500], "genres": genres}
        )
        columns = make_column_transformer(
            (KBinsDiscretizer(16), ["price", "year"]),
            (OneHotEncoder(), ["brand"]),
            (CountVectorizer(), "genres"),
        )
        ours = best_seconds(encoded, frame, Ids.range(n))
        rows[f"{n:,} items"] = beside_best(ours, {"scikit-learn": best_seconds(columns.fit_transform, frame)})
    show("Encoding features", rows)


@main.command()
def prepare():
    """To both matrices on disk. The peers hold everything in memory."""
    rows = {}
    with tempfile.TemporaryDirectory(dir=datasets.CACHE) as folder:

        def written(matrices):
            with replacing(Path(folder, "arrays")) as path, path.open("wb") as file:
                file.writelines(array for m in matrices for array in (m.indptr, m.indices, m.data))

        for case in [("10m", "parquet", "dense", "sorted"), ("10m", "csv", "text", "shuffled")]:
            given = source(*case)
            writing = best_seconds(written, both_ways(polars_codes(given), sp.csr_array))
            theirs = {name: reading + writing for name, reading in peers(given).items()}
            rows[" ".join(case)] = beside_best(
                best_seconds(fastmf.prepare, given, Path(folder, "store")), theirs
            )
    show("Preparing a store", rows)


if __name__ == "__main__":
    main()
