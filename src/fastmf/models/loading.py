"""Opening a model file as the class that saved it."""

import os

from fastmf.models import model_file
from fastmf.models.als import ALS
from fastmf.models.bayesian import BayesianALS
from fastmf.models.implicit import ImplicitALS
from fastmf.models.model import Model
from fastmf.models.sgd import SGD

METHODS: dict[str, type[Model]] = {method.__name__: method for method in (ALS, SGD, BayesianALS, ImplicitALS)}


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `save` wrote. Loading runs no code from the file and checks everything in it.

    `n_threads` and `verbose` belong to the process, not to the model, so they are back at their defaults.
    """
    description, tensors = model_file.read_tensors(path, "fastmf model")
    try:
        contents = model_file.parse(description, tensors)
        model = METHODS[contents.method](**contents.parameters).set_params(n_threads=None, verbose=None)
        model._adopt(contents.fitted, contents.seen, contents.history)
        model._check_learned()
    except model_file.MALFORMED as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    return model
