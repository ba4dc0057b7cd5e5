import numpy as np
import pytest

from tests.reference.freeze import FROZEN, PARTS, numbers


@pytest.mark.parametrize("part", PARTS)
def test_the_numbers_are_as_they_were_frozen(part, tmp_path):
    with np.load(FROZEN) as frozen:
        for name, now in numbers(part, tmp_path).items():
            # Another processor rounds sums otherwise.
            np.testing.assert_allclose(now, frozen[name], rtol=2e-3, atol=2e-3, err_msg=name)
