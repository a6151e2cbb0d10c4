import numpy as np
import pytest
from scipy.special import ndtr
from statsmodels.stats.multitest import multipletests

from evalkit._stats.claims import Claim
from evalkit._stats.inference import Tails
from evalkit._stats.verdicts import PValues, adjust, decide, p_values


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("benjamini-hochberg", "fdr_bh")])
def test_corrections_equal_statsmodels_to_the_last_bit(ours, theirs):
    rng = np.random.default_rng(3)
    for size in range(2, 14):
        # With ties, and with members of the family that are not given.
        given = rng.choice([0.0, 1.0, *rng.random(size) ** 4], size - size % 3 // 2).tolist()
        family = given + [1.0] * (size - len(given))
        expected = multipletests(family, method=theirs)[1][: len(given)]
        assert adjust(given, ours, size) == expected.tolist()
        claims = [PValues(p, "supported") for p in given]
        decided = decide(claims, alpha=0.05, correction=ours, family_size=size)
        assert [p for p, _ in decided] == expected.tolist()


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_supported_and_negligible_share_one_alpha(correlation):
    """The first effect is zero, and the second is at its margin, so both verdicts can be wrong."""

    def outcome(estimate, margin):
        claim = Claim(direction="different", smallest_effect=margin)
        return p_values(claim, lambda null: Tails(ndtr(estimate - null), ndtr(null - estimate)))

    rng = np.random.default_rng(0)
    noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 3_000)
    studies = [[outcome(first, None), outcome(6 + second, 6)] for first, second in noise]
    rules = {"alpha": 0.05, "correction": "holm", "family_size": 2}
    verdicts = np.array([decide(study, **rules) for study in studies])[..., 1]
    assert np.mean((verdicts[:, 0] == "supported") | (verdicts[:, 1] == "negligible")) < 0.056
