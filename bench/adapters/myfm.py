"""myFM's Gibbs sampler: 200 sweeps at rank 20. It trains on one thread."""

import io
from contextlib import redirect_stderr

import scipy.sparse as sp
from myfm import MyFMRegressor

from bench import scores
from bench.harness import measured


def quality(case):
    train, test, shape = case.split()

    def one_hot(ratings):
        sides = zip(shape, (ratings.user, ratings.item), strict=True)
        return sp.hstack([sp.identity(count, format="csr")[rows] for count, rows in sides], format="csr")

    features, model = one_hot(train), MyFMRegressor(rank=20, random_seed=0)
    with redirect_stderr(io.StringIO()), measured() as result:
        model.fit(features, train.value.astype(float), n_iter=200, group_shapes=list(shape))
    return result | scores.rmse(model.predict(one_hot(test)), train, test)
