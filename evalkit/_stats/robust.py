"""The default test: a randomisation test, which `effects` joins with the range bound."""

from dataclasses import replace

from evalkit._stats.checks import Floats
from evalkit._stats.claims import AGENTS_FOR_IQM, TESTS, Claim
from evalkit._stats.inference import Context, Test, TestResult


class _Robust(Test):
    randomised = robust = follows_pairing = True
    unpaired_form, shown_as = "robust-unpaired", "robust"

    def __init__(self, *, paired: bool) -> None:
        self.paired = self.flips_signs = paired
        self._plain = TESTS["sign-flip" if paired else "permutation"]
        self._bounded = "bounded" if paired else "bounded-unpaired"

    def run(self, *samples: Floats, context: Context) -> TestResult:
        return self._plain.run(*samples, context=context)

    def arrangements(self, n: int, m: int, is_mean: bool) -> float:
        return self._plain.arrangements(n, m, is_mean)

    def smallest_p(self, claim: Claim, n: int, m: int, value: float | None) -> float:
        """A claim about a margin rests on the test that holds for all runs."""
        if claim.over != "these-tasks" and (max(n, m) == 1 or not claim.needs_margin):
            return 0.0  # Nothing is permuted, so the seeds set no floor.
        if claim.needs_margin and claim.aggregate == "mean" and claim.bounds:
            return TESTS[self._bounded].smallest_p(replace(claim, test=self._bounded), n, m, value)
        is_iqm_margin = claim.needs_margin and claim.aggregate == "iqm"
        if is_iqm_margin and min(n, m) * claim.agents_per_seed < AGENTS_FOR_IQM:
            return 1.0
        return super().smallest_p(claim, n, m, value)


ROBUST, ROBUST_UNPAIRED = _Robust(paired=True), _Robust(paired=False)
