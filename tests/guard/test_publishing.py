"""What git and an archive hold: all of the record, and nothing private."""

import gzip
import json
import platform
import shutil
import zipfile
from pathlib import Path

import pytest

import evalkit
from evalkit._store.files import content_digest, digest

pytestmark = pytest.mark.slow

SECRET = "made-up-key-51b7c9"
NO_FILES = 'files = ["train.py"]', ""


def contents(archive):
    with zipfile.ZipFile(archive) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def holding(files, text):
    return {name for name, content in files.items() if text.encode() in name.encode() + content}


def rezipped(files, path, *, renew=False):
    """Write an archive of these files. With `renew`, its list and index are forged to fit."""
    files = {name: content for name, content in files.items() if content is not None}
    if renew:
        listed = json.loads(files["evalkit-files.json"])
        listed = {name: content_digest(files[name]) for name in listed if name in files}
        index = json.loads(files["evalkit-archive.json"]) | {"files": digest(listed)}
        files |= {
            "evalkit-files.json": json.dumps(listed),
            "evalkit-archive.json": json.dumps(index),
        }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("files", ["", 'files = ["train.py", "src"]', 'files = ["**/*"]'])
def test_a_secret_is_in_nothing_that_is_committed_or_exported(work, monkeypatch, files):
    """It is in the environment, in an ignored file, in the plan's data and in a traceback."""
    monkeypatch.setenv("MADE_UP_KEY", SECRET)
    (work.root / "src").mkdir()
    for name in ("src/secrets.json", ".env"):
        (work.root / name).write_text(SECRET)
    (work.root / "src/net.py").touch()
    (work.root / "src/link.json").symlink_to("secrets.json")
    work.append(".gitignore", "secrets.json\n.env\n")
    leak = "import os\nprint(os.environ, open('.env').read())\norders = "
    crash = "raise RuntimeError(os.environ['MADE_UP_KEY'] + str(out))"
    work.edit("train.py", "orders = ", leak, 'sys.exit("no such environment")', crash)
    work.commit()
    seeds = work.small(NO_FILES[0], f'{files}\ndata = [".env"]').seeds
    work.sabotage({f"old {seeds[0]}": "crash once"})
    assert work.run("toy").ok and "crashed" in {entry.get("outcome") for entry in work.ledger()}
    work.report("toy", language="en")
    work.commit()
    paths = (work.root / name for name in work.git("ls-files").splitlines())
    committed = {str(p.relative_to(work.root)): p.read_bytes() for p in paths if not p.is_symlink()}
    exported = contents(work.export("toy").archive)
    for text in (SECRET, str(work.root)):
        assert not holding(committed, text) and not holding(exported, text)
    with_logs = contents(work.export("toy", logs=True).archive)
    assert holding(with_logs, "RuntimeError: REMOVED") and not holding(with_logs, SECRET)


@pytest.mark.parametrize("has_repository", [False, True])
def test_an_ignored_file_is_sealed_only_by_its_exact_name_and_with_a_warning(work, has_repository):
    work.append(".gitignore", "*.json\n")
    work.append("keys.json", SECRET)
    if has_repository:
        work.commit()
    unseen = work.small('["train.py"]', '["*"]').warnings
    assert ['will not see them: "keys.json"' in one for one in unseen] == [True] * has_repository
    assert list(work.ledger()[0]["lock"]["files"]["*"]) == ["train.py"]
    (warning,) = work.small('["train.py"]', '["train.py", "keys.json"]', name="named").warnings
    assert 'published: "keys.json"' in warning


def test_a_clone_verifies_whatever_the_users_rules_for_git(work, tmp_path):
    work.append(".gitignore", "runs\n*.parquet\n*.jsonl\n*.json\nraw/\nseal*\n")
    work.append(".gitattributes", "* text eol=crlf\n")
    work.commit()
    assert work.finish().warnings == ()
    work.commit()
    work.git("clone", ".", str(tmp_path / "clone"))
    (tmp_path / "clone/train.py").unlink()
    assert evalkit.verify("toy", workspace=tmp_path / "clone").ok


@pytest.mark.parametrize("rule", ["results", "/results/*", "prereg/"])
def test_a_rule_that_cannot_be_overridden_is_named_at_once(work, rule):
    work.append(".gitignore", f"{rule}\n")
    work.commit()
    said = [work.small(), work.check("toy"), work.run("toy"), work.verify("toy")]
    assert all(f'because of "{rule}" in .gitignore:1' in str(one) for one in said)
    work.append(".gitignore", "!/prereg/\n!/results/\n!/results/toy/\n")
    assert work.check("toy").warnings == ()


def test_of_an_unrelated_study_an_archive_has_only_the_name_and_the_seeds(work, tmp_path):
    seeds = work.finish('"score"', '"loss"', "Is the new", f"{SECRET} is the", name="other").seeds
    work.finish()
    exported = work.export("toy")
    files = contents(exported.archive)
    assert not holding(files, SECRET) and holding(files, str(seeds[0])) == {"other-studies.json"}
    assert "2  registered code" in str(exported)
    assert evalkit.verify(exported.archive).ok and evalkit.recompute(exported.archive).ok


def test_the_digest_covers_all_that_a_reviewer_reads(work, tmp_path):
    work.small()
    work.finish(name="earlier")
    work.run("toy")
    exported = work.export("toy")
    files = contents(exported.archive)
    packages = next(name for name in files if "/environments/" in name)
    edits = [{name: files[name] + b"x"} for name in ("preregistration.md", "train.py", "README.md")]
    edits += [{packages: files[packages].replace(b"numpy", b"nampy")}, {"train.py": None}]
    removals = [
        dict.fromkeys(n for n in files if part in n) for part in ("earlier", "earlier/runs")
    ]
    original = {
        f"prereg/exports/{exported.archive_digest[:16]}.json": files["evalkit-archive.json"]
    }
    for change in (*edits, *removals):
        edited = rezipped(files | change, tmp_path / "edited.zip")
        assert not evalkit.verify(edited).ok
        # A forger renews the index, and claims to continue the true one.
        forged = rezipped(files | change | original, tmp_path / "forged.zip", renew=True)
        assert not evalkit.verify(forged, expect_digest=exported.archive_digest).ok
        if change in edits:
            assert not evalkit.verify(forged, expect_digest=exported.ledger_head).ok


def test_one_digest_covers_several_studies_and_a_rebuttal_continues_it(work, tmp_path):
    work.finish(add="[extension]\n")
    work.append("train.py", "# Another version.\n")
    work.finish('"score"', '"loss"', name="other")
    assert work.cli("export", "toy", "other", "--out", tmp_path / "paper.zip").exit_code == 0
    first = evalkit.verify(tmp_path / "paper.zip")
    assert first.ok and [one.name for one in first.studies] == ["toy", "other"]
    files = contents(tmp_path / "paper.zip")
    assert holding(files, "Another version") >= {"code/other/train.py"}
    assert b"Another" not in files["code/toy/train.py"] and b"evalkit verify" in files["README.md"]
    assert evalkit.recompute(tmp_path / "paper.zip/other").ok
    with pytest.raises(evalkit.InputError, match="Name one"):
        evalkit.analyze(tmp_path / "paper.zip")

    work.extend("toy", seeds=2, reason="a reviewer asked")
    work.run("toy", sealed=True)
    work.finish(name="third")
    work.explore("other", direction="lower")
    later = work.export("toy", "other", "third", out=tmp_path / "rebuttal.zip")
    for printed in (first.archive_digest[:12], first.studies[0].ledger_head):
        found = evalkit.verify(later.archive, expect_digest=printed)
        assert found.ok and 'extension by 2 seeds ("a reviewer asked"), runs (4)' in str(found)
    assert not evalkit.verify(tmp_path / "paper.zip", expect_digest=later.archive_digest).ok
    since = evalkit.verify(later.archive, expect_digest=first.archive_digest)
    assert "explorations or disclosures (" in " ".join(str(since).split())


def test_an_anonymous_archive_names_nobody_and_still_verifies(
    workspace_class, tmp_path, monkeypatch
):
    monkeypatch.setattr(platform, "node", lambda: "quokka-07")
    work = workspace_class(tmp_path / "ada_quill")
    work.commit()
    for key, value in {
        "user.name": "Ada Quill",
        "user.email": "aq@made-up.test",
        "remote.origin.url": "git@forge.test:quill-lab/agents.git",
    }.items():
        work.git("config", key, value)
    private = {
        "LICENSE": "(c) QUILL_LAB, ada quill",
        "setup.cfg": "aq@made-up.test",
        "notes.md": f"Since {work.git('rev-parse', '--short', 'HEAD')}",
        "job.yaml": "host: quokka-07",
        "paths.yaml": "data: /home/someone/sets",
        "clone.sh": "git clone quill-lab/agents",
        "thanks.md": "Funded by the Made-Up Institute.",
    }
    for name, text in private.items():
        work.append(name, text)
    work.edit("train.py", 'print("training", arm, seed)', "print(out)")
    work.commit()
    work.finish(*NO_FILES, add="# Ada Quill's plan")
    commit = work.git("rev-parse", "HEAD")
    assert commit in work.report("toy", language="en").page.read_text()
    assert holding(contents(work.export("toy").archive), commit)

    exported = work.export("toy", anonymous=True, logs=True, search=["made-up institute"])
    assert (exported.withheld.keys(), exported.not_removed) == (private.keys(), {})
    files = contents(exported.archive)
    for text in (*private.values(), "Quill", "quill", "quokka", commit[:7], str(work.root)):
        assert not holding(files, text)
    found = evalkit.verify(exported.archive, expect_digest=exported.archive_digest, replay=1)
    assert (found.ok, list(found.replays.values())) == (True, ["identical"])
    assert "withheld, of which only the hashes are here: LICENSE" in str(found)
    assert evalkit.recompute(exported.archive).ok

    again = work.export("toy", anonymous=True, keep=["*.yaml"], withhold=["train.py"])
    assert again.ok and {"job.yaml", "paths.yaml"} <= contents(again.archive).keys()
    assert not holding(contents(again.archive), "import json, pathlib")
    readme = contents(again.archive)["README.md"].decode()
    assert "- `train.py`" in readme and "registered code is" not in readme
    (problem,) = evalkit.verify(again.archive, replay=1).problems
    assert "ran to its end: the authors withheld" in problem.message


def test_an_anonymous_archive_of_an_older_format_says_what_its_ledger_keeps(work):
    shutil.copytree(Path(__file__).parents[1] / "released/format-2", work.root, dirs_exist_ok=True)
    exported = work.export("own", anonymous=True, search=["new set-up"], out=work.root / "new.zip")
    assert not exported.ok
    assert [path.name for path in work.root.glob("new*.zip")] == ["new.NOT-ANONYMOUS.zip"]
    assert "prereg/own.ledger.jsonl" in exported.not_removed and "NOT ANONYMOUS" in str(exported)
    assert evalkit.verify(exported.archive, expect_digest=exported.archive_digest).ok


def test_a_file_of_secrets_is_not_sealed_even_by_name(work):
    work.append(".env", "KEY=made-up")
    work.write(NO_FILES[0], 'files = ["train.py", ".env"]')
    with pytest.raises(evalkit.InputError, match='Move it to "data"'):
        work.register("toy")
    assert not (work.root / "prereg/sealed").exists()


def test_a_name_is_found_however_a_file_spells_or_packs_it(work):
    name = "Zoë Übelmann"
    work.commit()
    work.git("config", "user.name", name)
    work.git("config", "remote.origin.url", "https://forge.test/ourlab/agents")
    private = {
        "escaped.json": json.dumps(name).encode(),
        "wide.txt": name.encode("utf-16"),
        "latin.txt": name.encode("latin-1"),
        "paper.bib": rb"author = {{\"U}belmann, Z.}",
        "page.html": b"&Uuml;belmann",
        "notes.gz": gzip.compress(name.encode()),
        "letter.docx": rezipped({"core.xml": gzip.compress(name.encode())}, Path("a")).read_bytes(),
        "paper.pdf": b"%PDF-1.7",
        "tracker.yaml": b"entity: ourlab",
    }
    for file, content in {**private, "weights.gz": gzip.compress(b"1 2 3")}.items():
        (work.root / file).write_bytes(content)
    work.commit()
    work.small(*NO_FILES)
    assert work.export("toy", anonymous=True).withheld.keys() == private.keys()


def test_a_plan_is_refused_if_git_does_not_track_its_own_script(work):
    work.git("init", "-b", "main")
    work.append("README.md", "Notes")
    work.git("add", "README.md")
    with pytest.raises(evalkit.InputError, match=r'"train\.py", which git does not track'):
        work.register(work.write(*NO_FILES))
    work.git("add", "train.py")
    assert work.register(work.write(*NO_FILES)).seeds


def test_a_replay_that_differs_without_a_withheld_file_accuses_nobody(work):
    work.append("bonus.txt", "5")
    work.edit("train.py", "noise = ", 'gain += pathlib.Path("bonus.txt").exists()\nnoise = ')
    work.finish('["train.py"]', '["train.py", "bonus.txt"]')
    exported = work.export("toy", withhold=["bonus.txt"])
    found = evalkit.verify(exported.archive, replay=1)
    assert found.ok and "the numbers differ, and the authors withheld bonus.txt" in str(found)
    assert "score: logged by the authors' trainer" in Path(exported.preregistration).read_text()


def test_what_paper_wrote_is_no_part_of_the_code(work):
    work.commit()
    work.finish(*NO_FILES)
    work.paper("toy", out=work.root / "generated")
    assert work.check(work.write(*NO_FILES, name="next")).warnings == ()
    work.append("generated/mine.py", "")
    work.commit()
    assert work.amend("toy", dry_run=True).changes == ("generated/mine.py is new",)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "# was SECRET\nDB_PW=SECRET\nexport HF_TOKEN='SECRET'\nMAX_TOKENS=1\n"),
        (".env.local", "DATABASE=postgres://ann:SECRET@db/runs\nRATE=1\n"),
        ("site.yaml", "db:\n  password: SECRET\nrate: 1\n"),
        ("secrets.json", '{"service": "SECRET"}'),
        ("maze.env", "#..1#"),
    ],
)
def test_the_datas_fingerprint_covers_its_settings_and_no_secret(work, name, text):
    def digest_with(content, study):
        (work.root / name).write_text(content)
        return work.small(NO_FILES[0], f'{NO_FILES[0]}\ndata = ["{name}"]', name=study).digest

    first = digest_with(text, "toy")
    assert digest_with(text.replace("SECRET", "hunter"), "other_secret") == first
    assert work.run("toy").ok
    if "1" in text:
        assert digest_with(text.replace("1", "2"), "other_setting") != first
        assert "no longer what was registered" in str(work.verify("toy"))


def test_a_file_of_credentials_is_not_sealed_although_git_tracks_it(work):
    work.append("secrets.yaml", SECRET)
    work.commit()
    work.small(*NO_FILES)
    assert [list(one) for one in work.ledger()[0]["lock"]["files"].values()] == [["train.py"]]
    with pytest.raises(evalkit.InputError, match='Move it to "data"'):
        work.small('"train.py"]', '"train.py", "secrets.yaml"]', name="named")


def test_logs_lose_secrets_of_other_machines_and_a_binary_file_with_one_is_left_out(work):
    work.append("secrets.json", f'{{"service": "{SECRET}"}}')
    work.finish(NO_FILES[0], f'{NO_FILES[0]}\ndata = ["secrets.json"]')
    said = "{'WANDB_API_KEY': 'hunter'} --password=hunter https://ann:hunter@db/ sk-" + "hunter" * 4
    next(work.root.glob("results/toy/logs/*")).write_text(f"{said} {SECRET} loss=0.5")
    (next(work.root.glob("results/toy/output/*")) / "args.pkl").write_text(f"\0{SECRET}")
    exported = work.export("toy", logs=True)
    files = contents(exported.archive)
    assert holding(files, "loss=0.5") and not (holding(files, "hunter") | holding(files, SECRET))
    assert list(exported.withheld.values()) == ["a secret"]
