import shutil
import subprocess

import pytest

# Four runs, where the toy study has fourteen. The arms differ by far more than the noise.
SMALL = """\
title = "Is the new set-up better?"
kind = "confirmatory"
seeds.count = 2

[train]
command = ["python", "-S", "train.py", "{arm}", "{seed}", "{params.gain}", "{out}"]
files = ["train.py"]
steps = [10, 20, 30]

[arms.old]
label = "Baseline"
params = { gain = 1 }

[arms.new]
label = "Ours"
params = { gain = 200 }

[metrics.final]
measure = "score"

[hypotheses.H1]
metric = "final"
treatment = "new"
control = "old"
direction = "higher"
test = "paired-t"
"""


@pytest.fixture(scope="session")
def workspace_class(finished_original):
    class Workspace(type(finished_original)):
        def small(self, *edits, name="toy", add=""):
            """Register the small plan, with these edits."""
            return self.register(self.write(*edits, name=name, plan=SMALL, add=add))

        def finish(self, *edits, name="toy", add=""):
            registered = self.small(*edits, name=name, add=add)
            assert self.run(name, progress=False).ok
            return registered

        def finding(self, name="toy"):
            return self.analyze(name)["H1"]

        def told(self, name="toy"):
            """All that a report would say in words."""
            found = self.analyze(name)
            said = [
                *found.notes,
                *found.study.deviations,
                *found.study.incidents,
                *found["H1"].reasons,
                *found["H1"].notes,
            ]
            return " ".join(map(str, [*said, *(one.words for one in self.verify(name).related)]))

        def delete(self, name):
            for path in self.root.glob(f"prereg/{name}.*"):
                path.unlink()
            shutil.rmtree(self.root / "results" / name, ignore_errors=True)

        def append(self, path, text):
            with (self.root / path).open("a", encoding="utf-8") as file:
                file.write(text)

        def git(self, *arguments):
            identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
            done = subprocess.run(
                ["git", *identity, *arguments], cwd=self.root, capture_output=True
            )
            assert done.returncode == 0, done
            return done.stdout.decode().strip()

        def commit(self):
            if not (self.root / ".git").exists():
                self.git("init", "-b", "main")
            self.git("add", "-A")
            self.git("commit", "--allow-empty", "-m", "Work")

    return Workspace


@pytest.fixture
def work(workspace_class, tmp_path):
    return workspace_class(tmp_path / "work")
