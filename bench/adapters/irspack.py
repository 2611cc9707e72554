"""irspack's iALS, by conjugate gradients."""

import logging
import time

import optuna
from irspack import Evaluator, IALSRecommender

from bench import scores
from bench.harness import measured, per_epoch


def epochs(case):
    ratings, ends = case.ratings(), []
    # These three make its loss Hu, Koren and Volinsky's.
    classic = {"alpha0": 1.0, "nu": 0.0, "loss_type": "ORIGINAL"}
    weights = ratings.clicks() * scores.CLICK_ALPHA
    with measured() as result:
        model = IALSRecommender(
            weights, case.rank, reg=scores.CLICK_REGULARIZATION, n_threads=case.threads, **classic
        )
        model.start_learning()
        for _ in range(case.epochs):
            model.run_epoch()
            ends.append(time.perf_counter())
    loss = scores.click_loss(model.get_user_embedding(), model.get_item_embedding(), ratings)
    return per_epoch(result, ends) | loss | {"epochs": case.epochs}


def ranking(case, **parameters):
    train, test = scores.click_split(case)
    with measured() as result:
        model = IALSRecommender(train, n_threads=case.threads, **parameters).learn()
    return result | scores.ndcg(model.get_user_embedding(), model.get_item_embedding(), train, test)


def _suggest(trial):
    """Its own ranges, with more room for regularization, which sparse sets want."""
    return {
        "n_components": trial.suggest_int("n_components", 4, 300, log=True),
        "alpha0": trial.suggest_float("alpha0", 3e-3, 1, log=True),
        "reg": trial.suggest_float("reg", 1e-4, 1, log=True),
    }


def search(case):
    """The best of 50 trials, judged on the test set itself: more than a real search could expect."""
    optuna.logging.set_verbosity(logging.ERROR)
    train, test = scores.click_split(case)
    best, _ = IALSRecommender.tune(
        train,
        Evaluator(test, cutoff=10, n_threads=case.threads),
        n_trials=50,
        parameter_suggest_function=_suggest,
        tuning_random_seed=0,
        max_epoch=16,
        validate_epoch=4,
        score_degradation_max=1,
        logger=logging.getLogger("quiet"),
        n_threads=case.threads,
    )
    return best
