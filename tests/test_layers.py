import ast
from pathlib import Path

import pytest

import fastmf

LAYERS = ["cli", "evaluation", "models", "scoring", "backends", "linear", "data", "_kernels", "_system"]
SOURCE = Path(fastmf.__file__).parent


def imports(path):
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = {f"fastmf.{name}" for name in LAYERS[: LAYERS.index(layer)]}
    for path in (SOURCE / layer).rglob("*.py"):
        assert not above & {".".join(name.split(".")[:2]) for name in imports(path)}, path


@pytest.mark.parametrize(("package", "below"), [("fitted", []), ("training", ["fitted"])])
def test_what_the_methods_share_knows_no_method(package, below):
    for path in (SOURCE / "models" / package).glob("*.py"):
        used = {name.split(".")[2] for name in imports(path) if name.startswith("fastmf.models.")}
        assert used <= {package, *below}, path
