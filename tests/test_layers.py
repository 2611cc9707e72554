import ast
from pathlib import Path

import pytest

import fastmf

LAYERS = ["cli", "evaluation", "models", "scoring", "backends", "linear", "data", "_kernels", "_system"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = {f"fastmf.{name}" for name in LAYERS[: LAYERS.index(layer)]}
    for path in (Path(fastmf.__file__).parent / layer).rglob("*.py"):
        imports = (
            node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)
        )
        assert not above & {".".join(node.module.split(".")[:2]) for node in imports}, path
