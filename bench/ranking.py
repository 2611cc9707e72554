"""Lists and their times: `python -m bench.ranking [quality] [peers] [call] [scale] [irspack] [ease]`.

The last two are slow: irspack is tuned on a split of Gowalla's training part, and EASE inverts 6.7 GB.
"""

import sys
import time
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import fastmf
from bench import datasets
from bench.harness import measured, per_call, process_counter, show
from bench.scale import in_new_process

DATA = datasets.MOVIETWEETINGS.parents[1]
THREADS = 2


def gowalla():
    return [pd.read_parquet(DATA / f"gowalla/{part}.parquet") for part in ("train", "test")]


def retail(user="CustomerID"):
    rows = pd.read_csv(DATA / "online-retail/transactions.csv.gz", dtype={"InvoiceNo": str})
    rows = rows.query("CustomerID > 0 and Quantity > 0")
    seconds = pd.to_datetime(rows.InvoiceDate).astype("datetime64[s]").astype("int64")
    return pd.DataFrame({"user": rows[user].astype(str), "item": rows.StockCode, "time": seconds})


def by_time(log):
    later = log.time > log.time.quantile(0.9)
    return log[~later], log[later]


def cases():
    """Name, train, test, the task, the lists' length, and whether what a user had is left out."""
    yield "Gowalla", *gowalla(), "auto", 20, True
    beauty = fastmf.read(pd.read_parquet(DATA / "amazon-beauty/events.parquet"))
    yield "Amazon Beauty, last event", *beauty.split(by="last"), "next", 10, True
    tweets = pd.read_csv(datasets.MOVIETWEETINGS, sep=":", usecols=[0, 2, 6], header=None)
    known_later = known_users(*by_time(tweets.set_axis(["user", "item", "time"], axis=1)))
    yield "MovieTweetings by time", *known_later, "auto", 10, True
    orders = known_users(*by_time(retail()))
    yield "Online Retail by time, new items", *orders, "auto", 10, True
    yield "Online Retail by time, with repeats", *orders, "auto", 10, False


def known_users(train, test):
    return train, test[test.user.isin(train.user)]


def lists_matrix(lists, users, k):
    """A row of item ids for each of the ascending `users`, from a table of full lists."""
    return lists["item"].to_numpy(zero_copy_only=False).reshape(len(users), k)


def accuracy(top, users, wanted):
    """Recall and NDCG of these lists. `wanted` are the users' held-out pairs, known to the model or not."""
    k = top.shape[1]
    listed = pd.MultiIndex.from_arrays([np.repeat(users, k), top.ravel()])
    hits = listed.isin(pd.MultiIndex.from_frame(wanted[["user", "item"]])).reshape(top.shape)
    counts = wanted.groupby("user").item.nunique().reindex(users).to_numpy()
    discounts = 1 / np.log2(np.arange(2, k + 2))
    ndcg = hits @ discounts / discounts.cumsum()[counts.clip(max=k) - 1]
    return {"recall": f"{np.mean(hits.sum(axis=1) / counts):.4f}", "ndcg": f"{ndcg.mean():.4f}"}


def as_frame(data):
    if isinstance(data, pd.DataFrame):
        return data
    ids = data.user_index.take(data.user_codes), data.item_index.take(data.item_codes)
    return pa.table(ids, ["user", "item"]).to_pandas()


def methods(task):
    return fastmf.Recommender(task=task), fastmf.ItemRegression(), fastmf.ImplicitALS()


def quality():
    for name, train, test, task, k, exclude_seen in cases():
        wanted = as_frame(test)
        if exclude_seen:
            had = pd.MultiIndex.from_frame(as_frame(train)[["user", "item"]])
            wanted = wanted[~pd.MultiIndex.from_frame(wanted[["user", "item"]]).isin(had)]
        users, rows = np.unique(wanted.user), {}
        for model in methods(task):
            with measured() as result:
                lists = (
                    model.set_params(n_threads=THREADS)
                    .fit(train)
                    .recommend(users, k, exclude_seen=exclude_seen)
                )
            rows[type(model).__name__] = accuracy(lists_matrix(lists, users, k), users, wanted) | result
        show(f"{name}, lists of {k}", rows)


def as_matrix(pairs, shape=None):
    return sp.csr_matrix((np.ones(len(pairs), np.float32), (pairs.user, pairs.item)), shape)


def timed_lists(fit_and_list):
    """`fit_and_list` takes Gowalla's training matrix, and gives 20 items for each row."""
    train, test = gowalla()
    matrix = as_matrix(train)
    began = time.process_time()
    with measured() as result:
        top = fit_and_list(matrix)
    result["CPU seconds"] = time.process_time() - began
    users = np.unique(test.user)
    return result | accuracy(top[users], users, test)


def fastmf_lists(method, matrix):
    lists = getattr(fastmf, method)(n_threads=THREADS).fit(matrix).recommend(n=20)
    return lists["item"].to_numpy().reshape(-1, 20)


def implicit_lists(matrix):
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as it asks
        model = AlternatingLeastSquares(num_threads=THREADS, random_state=0)
        model.fit(matrix, show_progress=False)
        return model.recommend(np.arange(matrix.shape[0]), matrix, N=20)[0]


def best_of(scores, matrix):
    """The 20 best unseen items of each row, from `scores(rows)`."""
    parts = []
    for start in range(0, matrix.shape[0], 512):
        rows = slice(start, min(start + 512, matrix.shape[0]))
        costs = -np.asarray(scores(rows))
        costs[matrix[rows].nonzero()] = np.inf
        top = np.argpartition(costs, 20, axis=1)[:, :20]
        parts.append(np.take_along_axis(top, np.take_along_axis(costs, top, 1).argsort(axis=1), 1))
    return np.concatenate(parts)


def irspack_lists(method, settings, matrix):
    import irspack

    model = getattr(irspack, method)(matrix, n_threads=THREADS, **settings).learn()
    return best_of(lambda rows: model.get_score_block(rows.start, rows.stop), matrix)


def negated_inverse(gram, size=2048):
    """In place, by sweeping blocks of the lower triangle. OpenBLAS's own routines crash at this size."""
    blocks = [slice(start, min(start + size, len(gram))) for start in range(0, len(gram), size)]
    for pivot in blocks:
        column = np.vstack([gram[pivot, : pivot.start].T, gram[pivot.start :, pivot]])
        inverse = np.linalg.inv(column[pivot])
        scaled = column @ inverse
        for rows in blocks:
            gram[rows, : rows.stop] -= scaled[rows] @ column[: rows.stop].T
        gram[:, pivot], gram[pivot] = scaled, scaled.T
        gram[pivot, pivot] = -inverse
    for rows in blocks:
        gram[: rows.start, rows] = gram[rows, : rows.start].T
    return gram


def ease_lists(ridge, matrix):
    """B = −P / diag(P) off the diagonal, with P = (XᵀX + ridge I)⁻¹."""
    gram = (matrix.T @ matrix).toarray(order="C")
    gram[np.diag_indices_from(gram)] += ridge
    negated = negated_inverse(gram)
    diagonal = -negated.diagonal()
    return best_of(lambda rows: matrix[rows] @ negated / diagonal, matrix)


def on_gowalla(jobs):
    rows = {name: in_new_process(timed_lists, job) for name, job in jobs.items()}
    show("Gowalla: the fit, and 20 items for every user", rows)


def peers():
    ours = {name: partial(fastmf_lists, name) for name in ("ImplicitALS", "ItemRegression")}
    on_gowalla({"fastmf": partial(fastmf_lists, "Recommender"), **ours, "implicit": implicit_lists})


def irspack():
    """Its two best methods for a catalog of this size, each at the best point of a grid."""
    grids = {
        "RP3betaRecommender": {
            "beta": [0.15, 0.3, 0.45],
            "top_k": [100, 500],
            "normalize_weight": [True, False],
        },
        "IALSRecommender": {"n_components": [300], "alpha0": [0.02, 0.1], "reg": [0.003, 0.01, 0.03]},
    }
    train = gowalla()[0]
    held = np.random.default_rng(0).random(len(train)) < 0.1
    inner, users = as_matrix(train[~held], as_matrix(train).shape), np.unique(train.user[held])
    jobs = {"fastmf": partial(fastmf_lists, "Recommender")}
    for method, grid in grids.items():
        points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        results = [
            accuracy(irspack_lists(method, point, inner)[users], users, train[held]) for point in points
        ]
        best = points[int(np.argmax([float(result["ndcg"]) for result in results]))]
        jobs[f"irspack {method} {best}"] = partial(irspack_lists, method, best)
    on_gowalla(jobs)


def ease():
    on_gowalla({"fastmf": partial(fastmf_lists, "Recommender"), "EASE, ridge 60": partial(ease_lists, 60)})


def one_user_calls():
    train = gowalla()[0]
    model = fastmf.Recommender(n_threads=THREADS).fit(train)
    baskets = train.groupby("user").item.unique()[::30]
    return {
        "recommend": per_call(lambda user: model.recommend([user]), baskets.index.tolist()),
        "recommend_for": per_call(model.recommend_for, [items.tolist() for items in baskets]),
    }


def call():
    rows = one_user_calls()
    show(
        "Gowalla: the median call for one user",
        {name: {"ms": 1e3 * row["seconds"]} for name, row in rows.items()},
    )


def write_log(n_events, n_users, n_items, path):
    """Users keep to a few neighbourhoods of a catalog with a long tail, and often go on to a related item."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(size=n_users)
    users = np.sort(rng.choice(n_users, n_events, p=activity / activity.sum())).astype(np.int32)
    homes = rng.integers(n_items // 200, size=(n_users, 3))[users, rng.integers(3, size=n_events)]
    items = 200 * homes + (200 * rng.random(n_events) ** 3).astype(int)
    bestsellers = np.flatnonzero(rng.random(n_events) < 0.3)
    items[bestsellers] = (n_items ** rng.random(len(bestsellers))).astype(int) * 7919 % n_items
    following = np.flatnonzero(rng.random(n_events) < 0.2)
    items[following] = (items[following - 1] + rng.integers(1, 4, len(following))) % n_items
    times = np.sort(users.astype(np.int64) << 32 | rng.integers(365 * 86_400, size=n_events)).astype(np.int32)
    order = np.argsort(times, kind="stable")
    columns = {"user": users[order], "item": items[order].astype(np.int32), "time": times[order]}
    pq.write_table(pa.table(columns), path)


def fit_and_list_everyone(path):
    began = time.process_time()
    with measured() as fit:
        model = fastmf.Recommender(n_threads=THREADS).fit(path)
    peak = process_counter("VmHWM")
    with measured() as lists:
        model.recommend(n=10)
    return {
        "seconds": fit["seconds"] + lists["seconds"],
        "of them the lists": lists["seconds"],
        "CPU seconds": time.process_time() - began,
        "process's peak GB": max(peak, process_counter("VmHWM")) * 1024 / 1e9,
    }


def scale():
    rows = {}
    for name, shape in {
        "fastmf, a tenth of each": (2_000_000, 100_000, 10_000),
        "20 M events, 1 M users, 100,000 items": (20_000_000, 1_000_000, 100_000),
    }.items():
        path = datasets.cached(f"log-{shape[0]}.parquet", partial(write_log, *shape))
        rows[name] = in_new_process(fit_and_list_everyone, path)
    show("From the file to 10 items for every user", rows)


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (quality, peers, call, scale, irspack, ease)}
    for chosen in sys.argv[1:] or list(PARTS)[:-2]:
        PARTS[chosen]()
