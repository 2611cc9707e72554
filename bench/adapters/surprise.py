"""Surprise's SVD with its defaults. It runs on one thread."""

import pandas as pd
from surprise import SVD, Dataset, Reader

from bench import scores
from bench.harness import measured


def quality(case):
    train, test, _ = case.split()
    reader = Reader(rating_scale=(train.value.min(), train.value.max()))
    with measured() as result:
        trainset = Dataset.load_from_df(pd.DataFrame(train._asdict()), reader).build_full_trainset()
        model = SVD(random_state=0).fit(trainset)
    predicted = [model.predict(user, item).est for user, item in zip(test.user, test.item, strict=True)]
    return result | scores.rmse(predicted, train, test)
