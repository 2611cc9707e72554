"""implicit's ALS on the CPU."""

import time

import numpy as np
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k
from threadpoolctl import threadpool_limits

from bench import scores
from bench.harness import best_seconds, measured, per_epoch
from bench.workload import Workload

threadpool_limits(1, "blas")  # As it advises.
OBJECTIVE = {"alpha": 1 + scores.CLICK_ALPHA, "regularization": scores.CLICK_REGULARIZATION}


def _fit(case, clicks, callback=None, **parameters):
    model = AlternatingLeastSquares(num_threads=case.threads, random_state=0, **parameters)
    with measured() as result:
        model.fit(clicks, show_progress=False, callback=callback)
    return model, result


def epochs(case, count):
    ratings, ends = case.ratings(), []
    parameters = {"factors": case.rank, "iterations": count, **OBJECTIVE}
    model, result = _fit(case, ratings.clicks(), lambda *_: ends.append(time.perf_counter()), **parameters)
    result |= scores.click_loss(model.user_factors, model.item_factors, ratings) | {"epochs": count}
    return per_epoch(result, ends), result


def default_fit(case):
    return _fit(case, case.ratings().clicks())[1]


def ranking(case):
    train, test = scores.click_split(case)
    model, result = _fit(case, train)
    return result | scores.ndcg(model.user_factors, model.item_factors, train, test)


def _trained(case, folder):
    model = AlternatingLeastSquares(factors=case.rank, num_threads=case.threads, **OBJECTIVE)
    model.user_factors, model.item_factors = np.load(folder / "factors.npz").values()
    return model, case.ratings().clicks()


def recommend(case, folder, users, n):
    model, seen = _trained(case, folder)
    rows = seen[:users]
    model.recommend(0, seen[0])
    with measured() as result:
        lists, _ = model.recommend(np.arange(users), rows, N=n)
    return result | scores.agreement(lists, model.user_factors, model.item_factors, seen, n)


def uses(case, folder):
    """It is handed rows of a CSR matrix and gives back row numbers: it has no ids to look up."""
    (model, seen), work = _trained(case, folder), Workload(case)
    fitted = model.user_factors

    def fold_in(rows):
        model.partial_fit_users(np.arange(rows.shape[0]) + len(fitted), rows)
        model.user_factors = fitted

    def save():
        """With who saw what, which it needs to recommend."""
        model.save(folder / "implicit.npz")
        sp.save_npz(folder / "seen.npz", seen, compressed=False)

    jobs = {
        "top 10": (model.recommend, work.users, seen[work.users]),
        "top 1,000": (model.recommend, work.few_users, seen[work.few_users], work.long_list),
        "neighbours": (model.similar_items, work.items, 11),
        "evaluate": (ranking_metrics_at_k, model, seen, work.test, 10, False, case.threads),
        "fold in 1,000 users": (fold_in, work.rows),
        "save": (save,),
        "load": (lambda: (model.load(folder / "implicit.npz"), sp.load_npz(folder / "seen.npz")),),
        "one user's top 10": (model.recommend, work.user, work.row),
        "one basket": (lambda: model.recommend(0, work.row, recalculate_user=True),),
        "one item's neighbours": (model.similar_items, work.item, 11),
        "fold in one user": (fold_in, work.row),
        "explain": (model.explain, 0, work.row, work.item),
    }
    return {name: best_seconds(*job) for name, job in jobs.items()}
