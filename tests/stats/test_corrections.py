import numpy as np
import pytest
from statsmodels.stats.multitest import multipletests

from evalkit._stats.verdicts import adjust


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("benjamini-hochberg", "fdr_bh")])
def test_corrections_equal_statsmodels_to_the_last_bit(ours, theirs):
    rng = np.random.default_rng(3)
    for size in range(2, 14):
        # With ties, and with members of the family that are not given.
        given = rng.choice([0.0, 1.0, *rng.random(size) ** 4], size - size % 3 // 2).tolist()
        family = given + [1.0] * (size - len(given))
        expected = multipletests(family, method=theirs)[1][: len(given)]
        assert adjust(given, ours, size) == expected.tolist()
