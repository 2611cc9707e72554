"""Opening a model file as the class that saved it."""

import os

from fastmf.models.als import ALS
from fastmf.models.bayesian.model import BayesianALS
from fastmf.models.fitted import model_file
from fastmf.models.fitted.tensor_file import MALFORMED, read_tensors
from fastmf.models.implicit.model import ImplicitALS
from fastmf.models.model import Model
from fastmf.models.sgd import SGD

METHODS: dict[str, type[Model]] = {method.__name__: method for method in (ALS, SGD, BayesianALS, ImplicitALS)}


def load(path: str | os.PathLike[str]) -> Model:
    """The model that `save` wrote. Loading runs no code from the file and checks everything in it.

    `n_threads` and `verbose` belong to the process, not to the model, so they are back at their defaults.
    """
    description, tensors = read_tensors(path, model_file.KIND)
    try:
        contents = model_file.parse(description, tensors)
        model = METHODS[contents.method](**contents.parameters).set_params(n_threads=None, verbose=None)
        model._adopt(contents.fitted, contents.seen, contents.history)
        model._check_learned()
    except MALFORMED as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    return model
