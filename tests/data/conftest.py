import numpy as np
import pytest


@pytest.fixture
def write(tmp_path):
    def write(content, name="ratings.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def entries():
    """Interactions as a list of (user, item, value, ...)."""
    return lambda data: list(zip(*data.to_arrow().to_pydict().values(), strict=True))


@pytest.fixture
def ratings():
    """Shuffled, with long and short rows, repeated pairs and equal times."""
    rng, n = np.random.default_rng(0), 20_000
    return {
        "user": (rng.random(n) ** 4 * 900).astype(np.int64) * 7,
        "item": rng.integers(700, size=n),
        "rating": rng.integers(0, 11, n) / 2,
        "sample_weight": rng.integers(1, 5, n) / 2,
        "time": rng.integers(4, size=n),
    }


@pytest.fixture
def assert_same_rows():
    def check(one, other):
        assert one.n_columns == other.n_columns
        for a, b in zip([one.offsets, *one.entry_arrays], [other.offsets, *other.entry_arrays], strict=True):
            assert a.dtype == b.dtype
            np.testing.assert_array_equal(a, b)

    return check


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes small inputs cross the boundaries of blocks and chunks."""
    monkeypatch.setattr("fastmf.data.read.lines.BLOCK_BYTES", 4096)
    monkeypatch.setattr("fastmf.data.read.sources.CHUNK_ROWS", 1000)
