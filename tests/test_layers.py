import ast
from pathlib import Path

import pytest

import fastmf

LAYERS = [
    "cli",
    "serving",
    "evaluation",
    "models",
    "selection",
    "fitted",
    "backends",
    "linear",
    "data",
    "_kernels",
    "_system",
]
SOURCE = Path(fastmf.__file__).parent


def imports(path):
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = {f"fastmf.{name}" for name in LAYERS[: LAYERS.index(layer)]}
    for path in (SOURCE / layer).rglob("*.py"):
        assert not above & {".".join(name.split(".")[:2]) for name in imports(path)}, path


def test_a_method_has_at_most_three_classes_above_it(method):
    assert len([kind for kind in method.__mro__[1:] if kind.__module__.startswith("fastmf.")]) <= 3
