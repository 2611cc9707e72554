import numpy as np
import pytest

from fastmf.data.ids.arrays import normalized
from fastmf.data.ids.encoding import Encoder, renumbered


@pytest.mark.parametrize("later", [[3, 0], [99, 3], [100, 7], [-1, 3], [2**64 - 1, 7], ["x", "7"]])
@pytest.mark.parametrize("small", [0, 100])
def test_earlier_codes_hold_whatever_ids_come_later(small, later):
    encoder, pieces = Encoder(small), [[7, 3, 7], [20], later, [3, 50]]
    codes = np.concatenate([encoder.add(normalized(piece, "user")) for piece in pieces])
    ids = renumbered(codes, *encoder.finish())
    expected = [type(later[0])(one) for piece in pieces for one in piece]
    assert ids.to_numpy().tolist() == sorted(set(expected))
    assert ids.take(codes).to_pylist() == expected
