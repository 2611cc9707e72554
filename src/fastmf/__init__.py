"""Fast matrix factorization that needs no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Each name is imported on first use, so that the command starts without NumPy.
_HOMES = {
    "ALS": "models.als",
    "BayesianALS": "models.bayesian.bayesian_als",
    "DataWarning": "_system.warning",
    "ImplicitALS": "models.implicit.implicit_als",
    "Interactions": "data.interactions",
    "ItemRegression": "models.item_regression",
    "LinearRegression": "linear.regression",
    "LowRankImputer": "models.imputation.imputer",
    "Recommender": "models.recommender.recommender",
    "SGD": "models.sgd",
    "evaluate": "evaluation.evaluate",
    "export": "models.export",
    "load": "models.loading",
    "lstsq": "linear.least_squares",
    "prepare": "data.store.preparing",
    "read": "data.read.reading",
    "report": "evaluation.report",
    "tune": "evaluation.tuning",
}
__all__ = sorted(_HOMES)

if TYPE_CHECKING:
    from fastmf._system.warning import DataWarning as DataWarning
    from fastmf.data.interactions import Interactions as Interactions
    from fastmf.data.read.reading import read as read
    from fastmf.data.store.preparing import prepare as prepare
    from fastmf.evaluation.evaluate import evaluate as evaluate
    from fastmf.evaluation.report import report as report
    from fastmf.evaluation.tuning import tune as tune
    from fastmf.linear.least_squares import lstsq as lstsq
    from fastmf.linear.regression import LinearRegression as LinearRegression
    from fastmf.models.als import ALS as ALS
    from fastmf.models.bayesian.bayesian_als import BayesianALS as BayesianALS
    from fastmf.models.export import export as export
    from fastmf.models.implicit.implicit_als import ImplicitALS as ImplicitALS
    from fastmf.models.imputation.imputer import LowRankImputer as LowRankImputer
    from fastmf.models.item_regression import ItemRegression as ItemRegression
    from fastmf.models.loading import load as load
    from fastmf.models.recommender.recommender import Recommender as Recommender
    from fastmf.models.sgd import SGD as SGD


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastmf' has no attribute {name!r}")
    return getattr(import_module(f"fastmf.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
