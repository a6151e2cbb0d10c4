"""The committed studies verify, and their reports follow from their raw rows. None is retrained."""

from pathlib import Path

import pytest

import evalkit

CHECKOUT = Path(__file__).parents[1]
STUDIES = sorted(path.name.split(".")[0] for path in CHECKOUT.glob("prereg/*.ledger.jsonl"))


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_a_committed_study_verifies_and_recomputes(name):
    again = evalkit.recompute(name, workspace=CHECKOUT)
    assert (again.has_report, again.differences) == (True, ())


def test_a_remark_that_all_of_many_findings_share_is_printed_once():
    found = evalkit.analyze("scale-by-rate", workspace=CHECKOUT)
    said = " ".join(str(found).split())
    assert said.count("No arm of this comparison was tuned") == 1
    assert (
        "No arm of this comparison was tuned" in said.partition("For each of these 3 findings")[2]
    )
    assert said.count("could do worse") == 1


def test_the_terminal_leaves_the_method_to_the_report_and_the_json():
    found = evalkit.analyze("scale-by-rate", workspace=CHECKOUT)
    said, stored = " ".join(str(found).split()), str(found.to_dict())
    for words in ("On its own this test would pass", "were locked before any run"):
        assert words in stored and words not in said


def test_verify_counts_the_differences_from_other_plans():
    found = evalkit.verify("gin-tuned", workspace=CHECKOUT)
    assert str(found).startswith("gin-tuned verifies") and "→" not in str(found)
    assert f"--json lists: {len(found.related[0].differences)}." in str(found)


def test_arms_of_different_lengths_are_named_with_them():
    notes = evalkit.analyze("leduc-learners", workspace=CHECKOUT)["H2"].notes
    assert any("4,000,000 episodes and “ppo” for 1,500,000 steps" in str(n) for n in notes)


def test_no_confirmatory_study_shares_a_seed():
    assert evalkit.seeds(workspace=CHECKOUT).conflicts == ()


def test_the_extension_is_exploratory_and_the_confirmation_is_a_first_attempt():
    extension = evalkit.analyze("extension", workspace=CHECKOUT)
    assert extension.status == "exploratory"
    assert {"study.follows", "study.seeds_seen"} <= {why.code for why in extension["H1"].reasons}
    confirmation = evalkit.analyze("confirmation", workspace=CHECKOUT)
    assert {(f.status, f.attempt) for f in confirmation.findings} == {("confirmatory", 1)}
