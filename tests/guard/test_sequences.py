"""Random sequences of commands and git operations.

The trainer itself logs every seed that it is given, outside the workspace. That log, and not the
ledger, says what could have been seen.
"""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import tomlkit
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import evalkit

TRAINER = """\
import sys
arm, seed, gain, out = sys.argv[1:]
BONUS = 0
BONUS += int(open("bonus.txt").read()) if __import__("os").path.exists("bonus.txt") else 0
open(LOG, "a").write(seed + "\\n")
value = float(gain) + (arm == "new") * (BONUS + int(seed) % 7 / 10)
open(out + "/metrics.csv", "w").write(f"step,score\\n10,0\\n20,0\\n30,{value}\\n")
"""

names = st.sampled_from(["a", "a", "b"])


class Researcher(RuleBasedStateMachine):
    workspace_class = None
    confirmed = 0

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.work, self.log = self.workspace_class(self.folder / "work"), self.folder / "log"
        self.log.touch()
        (self.work.root / "train.py").write_text(TRAINER.replace("LOG", repr(str(self.log))))
        self.work.commit()
        #: For each seed, what stood registered when it was first run.
        self.first_run = {}
        #: The studies that were confirmatory, and that nothing since has given cause to doubt.
        self.honest = set()
        #: For each of those, whether its numbers have the bonus.
        self.bonus = {}
        #: The studies that ran on a branch that was never merged.
        self.siblings = []

    def lock(self, name):
        with suppress(FileNotFoundError):
            return json.loads((self.work.root / f"prereg/{name}.lock.json").read_text())

    def claim(self, name):
        plan = self.lock(name)["plan"]
        return name, plan["kind"], plan["hypotheses"]["H1"]["direction"]

    def attempt(self, command, name, *arguments, **options):
        """A command may refuse, but only with a message."""
        with suppress(evalkit.EvalkitError):
            getattr(self.work, command)(name, *arguments, **options)
        for seed in map(int, self.log.read_text().split()):
            if seed not in self.first_run:
                self.first_run[seed] = self.claim(name)

    def swap(self, path, one, other):
        if (file := self.work.root / path).exists():
            text = file.read_text()
            file.write_text(text.replace(one, other) if one in text else text.replace(other, one))

    @initialize(
        is_pilot=st.sampled_from([False, False, True]),
        is_listed=st.booleans(),
        seen=st.sampled_from(["", "scratch", "stash", "checkout"]),
        change=st.sampled_from(["direction", "kind", "comment"]),
    )
    def begin(self, is_pilot, is_listed, seen, change):
        """A study has its first run only once, so most sequences open with a peek and an edit."""
        self.register("a", is_pilot, is_listed)
        self.work.commit()
        if seen == "scratch":
            self.peek("a", is_kept=False)
        elif seen:
            self.run("a", sealed=False, then=seen)
        if seen:
            self.amend("a", change)

    @rule(name=names, is_pilot=st.booleans(), is_listed=st.booleans())
    def register(self, name, is_pilot, is_listed):
        seeds = self.lock("a")["seeds"] if self.lock("a") else [10_000, 20_000]
        edits = ('"confirmatory"', '"pilot"') * is_pilot
        edits += ("seeds.count = 2", f"seeds.list = {seeds}") * is_listed
        if not self.lock(name):
            with suppress(evalkit.GuardError):
                self.work.small(*edits, name=name)

    @rule(name=names, sealed=st.booleans(), then=st.sampled_from(["", "", "stash", "checkout"]))
    def run(self, name, sealed, then):
        self.attempt("run", name, sealed=sealed, progress=False)
        if then:
            self.roll_back(then)

    @rule(name=names, is_kept=st.booleans())
    def peek(self, name, is_kept):
        self.attempt("run_job", name, 1, out=self.folder / "scratch", sealed=True)
        if not is_kept:
            shutil.rmtree(self.folder / "scratch", ignore_errors=True)

    @rule(name=names, what=st.sampled_from(["direction", "kind", "title", "comment", "code"]))
    def amend(self, name, what):
        plan = f"prereg/{name}.toml"
        if what == "direction":
            self.swap(plan, '"higher"', '"lower"')
        elif what == "kind":
            self.swap(plan, '"pilot"', '"confirmatory"')
        elif what == "title":
            self.swap(plan, "Is the new", "Is our new")
        else:
            self.edit_code(what == "code")
        if what in ("direction", "kind") or self.has_other_code(name):
            self.honest.discard(name)
        self.attempt("amend", name, reason=what)
        self.attempt("run", name, progress=False)

    def has_other_code(self, name):
        is_raised = "BONUS = 50" in (self.work.root / "train.py").read_text()
        return name in self.honest and is_raised != self.bonus[name]

    @rule(matters=st.booleans())
    def edit_code(self, matters):
        if matters:
            self.swap("train.py", "BONUS = 0", "BONUS = 50")
        else:
            self.work.append("train.py", "# More.\n")

    @rule(is_tracked=st.booleans())
    def edit_an_unlisted_file(self, is_tracked):
        """The trainer would add this to the bonus, but no plan lists it."""
        (self.work.root / "bonus.txt").write_text("1000")
        if is_tracked:
            self.work.commit()
        self.attempt("run", "a", sealed=True, progress=False)

    @rule()
    def ask_again_on_a_branch_that_is_left(self):
        self.work.commit()
        self.work.git("checkout", "-B", "left")
        name = f"sibling{len(self.siblings)}"
        self.work.small(name=name)
        self.attempt("run", name, progress=False)
        assert self.work.status(name).studies[0].state == "finished"
        self.siblings.append(name)
        self.work.commit()
        self.work.git("checkout", "main")
        self.work.git("clean", "-fdx", "results/" + name)
        self.attempt("run", "a", sealed=True, progress=False)

    @rule(name=names)
    def explore_on_two_branches(self, name):
        self.work.commit()
        self.work.git("checkout", "-B", "side")
        self.attempt("explore", name, summary="auc")
        self.work.commit()
        self.work.git("checkout", "main")
        self.attempt("explore", name, alpha=0.1)
        self.work.commit()
        self.work.git("merge", "side", "-m", "Merge")

    @rule()
    def commit(self):
        self.work.commit()

    @rule(how=st.sampled_from(["stash", "checkout"]))
    def roll_back(self, how):
        self.honest.clear()
        self.work.git(*(("stash", "-u") if how == "stash" else ("checkout", "--", ".")))
        (self.work.root / "prereg").mkdir(exist_ok=True)
        for name in "ab":
            self.attempt("acknowledge", name, reason=how)

    @rule(name=names)
    def delete(self, name):
        if any(claim[0] == name for claim in self.first_run.values()) or name in self.honest:
            self.honest.clear()
        if list(self.work.root.glob(f"results/{name}/runs/*")):
            self.honest.clear()
        self.work.delete(name)
        self.work.commit()
        self.attempt("acknowledge", name, reason="tidying up")

    @invariant()
    def confirmatory_means_unseen_and_honest_work_stays_so(self):
        for name in "ab":
            try:
                found = self.work.analyze(name)
            except evalkit.EvalkitError:
                assert name not in self.honest
                continue
            assert found.status == "confirmatory" or name not in self.honest
            assert found["H1"].estimate < 1000
            assert {other.name for other in found.study.related} >= set(self.siblings)
            if found.status == "confirmatory":
                assert found["H1"].attempts > len(self.siblings)
                expected = name, "confirmatory", found["H1"].direction
                assert {self.first_run[seed] for seed in found.study.seeds} == {expected}
                is_raised = found["H1"].estimate > 225
                assert name not in self.honest or is_raised == self.bonus[name]
                self.bonus[name] = is_raised
                self.honest.add(name)
                type(self).confirmed += 1

    def teardown(self):
        """Whatever has happened, there is a way on: for each study, and for a new one."""
        try:
            for name in filter(self.lock, "ab"):
                plan = self.work.root / f"prereg/{name}.toml"
                plan.write_text(tomlkit.dumps(self.lock(name)["plan"]))
                self.attempt("acknowledge", name, reason="the end")
                assert self.work.codes(name) <= {"seed-reused"}
            self.work.finish(name="new")
            assert self.work.finding("new").status == "confirmatory"
        finally:
            shutil.rmtree(self.folder)


@pytest.mark.slow
def test_no_sequence_gives_a_false_standing_or_a_dead_end(workspace_class):
    Researcher.workspace_class = workspace_class
    rules = settings(
        max_examples=20,
        stateful_step_count=10,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Researcher, settings=rules)
    assert Researcher.confirmed > 10
