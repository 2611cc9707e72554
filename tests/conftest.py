import sys
from importlib import import_module

import pytest

import fastmf
from fastmf import _kernels


@pytest.fixture(params=_kernels.instruction_sets())
def isa(request, monkeypatch):
    """Runs a test once on each instruction set that this machine has."""
    for name in (
        "models.loading",
        "models.recommender.recommender",
        "models.sgd",
        "models.imputation.imputer",
        "linear.methods",
        "linear.regression",
    ):
        import_module(f"fastmf.{name}")
    for name, module in list(sys.modules.items()):
        if name.startswith("fastmf") and "simd" in vars(module):
            monkeypatch.setattr(module, "simd", import_module(f"{module.simd.__package__}.{request.param}"))
    return request.param


@pytest.fixture(params=["ALS", "SGD", "BayesianALS", "ImplicitALS"])
def method(request):
    return getattr(fastmf, request.param)


@pytest.fixture(params=["ALS", "SGD", "BayesianALS"])
def rating_method(request):
    return getattr(fastmf, request.param)
