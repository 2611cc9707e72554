import numpy as np
import pytest

from fastmf.data.arrays import Text
from fastmf.data.ids.arrays import integers_if_plain


@pytest.mark.parametrize("n_digits", range(1, 20))
@pytest.mark.parametrize("before", [[], ["12345678"]])
def test_text_is_an_integer_only_if_it_prints_as_one(n_digits, before):
    rng = np.random.default_rng(n_digits)
    numbers = rng.integers(10 ** (n_digits - 1), min(10**n_digits, 2**63), 20) * rng.choice([-1, 1], 20)
    texts = before + list(map(str, numbers))
    assert integers_if_plain(Text.from_strings(texts)).tolist() == list(map(int, texts))
    digits = str(abs(numbers[0]))
    for at in range(n_digits):
        for other in "/:. é\0":
            spoiled = digits[:at] + other + digits[at + 1 :]
            assert isinstance(integers_if_plain(Text.from_strings([*before, spoiled])), Text)
