"""implicit's ALS on the CPU."""

import time

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from bench import scores
from bench.harness import measured, per_call, per_epoch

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


def recommend_one(case, folder, users):
    model, seen = _trained(case, folder)
    return per_call(lambda pair: model.recommend(*pair), [(user, seen[user]) for user in range(users)])


def fold_in(case, folder, users):
    model, seen = _trained(case, folder)
    newcomers = [([seen.shape[0] + user], seen[user]) for user in range(users)]
    return per_call(lambda pair: model.partial_fit_users(*pair), newcomers)


def basket(case, folder, users):
    model, seen = _trained(case, folder)
    rows = [seen[user] for user in range(users)]
    return per_call(lambda row: model.recommend(0, row, recalculate_user=True), rows)
