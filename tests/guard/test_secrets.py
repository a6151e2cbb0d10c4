"""Telling secrets from settings, names from words, and the author's files from evalkit's."""

import zipfile
from pathlib import Path

import pytest

import evalkit
from evalkit._guard.anonymity import Identity
from evalkit._plan.credentials import credentials_in
from evalkit._plan.data import fingerprint

HEX = "0a1b2c3d4e5f" * 3
MIXED = "q7Zk2LmX9vB4nR8tWc3Yd6Hs1Jp5Gf0A"
FILES = 'files = ["train.py"]'


def packed(archive):
    with zipfile.ZipFile(archive) as opened:
        return b"".join(opened.read(name) for name in opened.namelist())


def with_data(*names):
    return FILES, f"{FILES}\ndata = {list(names)}"


@pytest.mark.parametrize(
    ("name", "one", "other", "counts"),
    [
        ("REWARD_KEY", "dense", "sparse", True),
        ("DOOR_KEY", "1", "0", True),
        ("EOS_TOKEN", "2", "50256", True),
        ("PAD_TOKEN", "<|end_of_text|>", "<|reserved_special_token_0|>", True),
        ("TASK_KEY", "MontezumaRevengeNoFrameskip-v4", "MiniGrid-DoorKey-16x16-v0", True),
        ("MODEL_KEY", "Llama-3.1-8B-Instruct", "Llama-3.1-70B-Instruct", True),
        ("USE_AUTH", "0", "1", True),
        ("NUM_PASS", "2", "3", True),
        ("SECRET_GOAL", "left", "right", True),
        ("TARGET_ENTITY", "goblin", "troll", True),
        ("WANDB_KEY", HEX, HEX[::-1], False),
        ("BOT_TOKEN", MIXED, MIXED[::-1], False),
        ("SMTP_PASS", "hunter", "gatherer", False),
        ("DB_PASSWORD", "1", "2", False),
    ],
)
@pytest.mark.parametrize(("file", "sign"), [(".env", "="), ("local.yaml", ": ")])
def test_a_setting_counts_although_it_is_named_like_a_secret(
    tmp_path, file, sign, name, one, other, counts
):
    found = set()
    for value in (one, other):
        (tmp_path / file).write_text(f"{name}{sign}{value}\n")
        found.add(fingerprint(tmp_path, file))
    assert len(found) == 1 + counts


def test_changed_settings_stop_a_run_and_those_left_out_are_named(work):
    work.append(".env", f"REWARD_KEY=dense\nWANDB_KEY={HEX}\n")
    (warning,) = work.small(*with_data(".env")).warnings
    assert 'unnoticed: WANDB_KEY in ".env"' in warning and HEX not in warning
    work.edit(".env", "dense", "sparse")
    with pytest.raises(evalkit.GuardError, match="data of toy is not what was registered"):
        work.run("toy")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", f"wandb:\n  api_key: {HEX}"),
        ("a.yaml", f"hub: hf_{MIXED}"),
        ("a.yaml", "password: hunter22"),
        ("a.json", f'{{"token": "{MIXED}"}}'),
        ("a.py", f'wandb.login(key="{HEX}")'),
        ("a.py", f'os.environ["WANDB_API_KEY"] = "{HEX}"'),
        ("a.py", 'connect("postgres://ann:hunter22@db/runs")'),
        ("a.sh", f"export WANDB_API_KEY={HEX}"),
        ("a.sh", f"curl https://hooks.chat.test/services/T0/B0/{MIXED}"),
        ("id_rsa", f"-----BEGIN PRIVATE KEY-----\n{MIXED * 2}\n"),
    ],
)
def test_a_credential_is_recognised(name, text):
    assert credentials_in(name, text.encode())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", 'api_key = os.environ["WANDB_API_KEY"]\npassword = getpass()\napi_key = ""'),
        ("a.py", 'connect(password=args.password, url=f"postgres://{user}:{word}@db")'),
        ("a.py", f'cache_key = "{HEX}"\nkey = jax.random.PRNGKey(0)\nPASSWORD = "DB_PASSWORD"'),
        ("a.py", 'api_key = "sk-xxxxxxxxxxxxxxxxxxxxxxxx"\nhf_token = "YOUR_TOKEN_HERE"'),
        ("a.yaml", "api_key: ${oc.env:WANDB_API_KEY}\npassword: ???\nhf_token: null\napi_key:\n"),
        ("a.yaml", "password: changeme\nobs_key: observation_image_84x84\nsecret: <fill in>"),
        ("a.sh", "export DB_PASSWORD=$1\ngit clone https://user:$TOKEN@forge.test/a"),
        ("a.md", "Set it to postgres://user:password@host/db. Password: required"),
    ],
)
def test_honest_code_and_placeholders_are_no_credentials(name, text):
    assert credentials_in(name, text.encode()) == []


@pytest.mark.slow
def test_a_pinned_credential_is_named_and_withheld_and_a_clean_version_can_follow(work):
    work.append("config.yaml", f"api_key: {HEX}\n")
    warnings = work.finish('"train.py"]', '"train.py", "config.yaml"]').warnings
    assert warnings == work.check("toy").warnings and '"config.yaml" (api_key)' in warnings[0]
    assert HEX.encode() in packed(work.export("toy", keep=["config.yaml"]).archive)
    exported = work.export("toy")
    assert exported.withheld == {"config.yaml": "a credential (api_key)"}
    assert HEX.encode() not in packed(exported.archive) and "--dry-run" in str(exported)
    assert evalkit.verify(exported.archive).ok

    work.edit("config.yaml", HEX, "null")
    work.amend("toy", reason="a key was removed")
    clean = work.export("toy")
    assert list(clean.withheld) == ["config.yaml, as it was before an amendment"]
    assert HEX.encode() not in packed(clean.archive) and b"api_key: null" in packed(clean.archive)
    assert "evalkit amend" not in str(clean)


@pytest.mark.slow
def test_a_secret_that_was_since_replaced_is_removed_from_logs_and_output(work):
    work.append(".env", f"NOTIFY={MIXED}")
    leak = "said = open('.env').read()[7:]\nprint(said, 'was printed')\n"
    leak += "pathlib.Path('copy.txt').write_text(said[:] + ' was written')\norders = "
    work.edit("train.py", "orders = ", leak)
    work.finish(*with_data(".env"))
    work.edit(".env", MIXED, HEX)
    files = packed(work.export("toy", logs=True).archive)
    assert b"REMOVED was printed" in files and b"REMOVED was written" in files
    assert MIXED.encode() not in files and MIXED[:3].encode().hex().encode() + b" " not in files


@pytest.mark.parametrize(
    ("author", "telling", "harmless"),
    [
        (
            "Marisol Quenneville",
            ["--account=quenneville-lab", "@article{quenneville2025td}", "MQUENNEVILLE"],
            ["x = 1"],
        ),
        ("Ada Chen", ["github.com/chen/lab", "chen2025td", "CHEN_LAB"], ["kitchen", "Chennai"]),
        (
            "Will Long",
            ["--account=long-lab", "github.com/long/td", "long2025td", "will_long", "Long, W."],
            ["x.long()", "torch.LongTensor", "# Will stop if it takes long", "LONG = 3"],
        ),
        ("Adam Page", ["by Page", "author: page"], ["optim.Adam(x)", "page = 2", "Page 3"]),
    ],
)
def test_a_name_is_found_in_any_case_and_an_ordinary_word_is_not(work, author, telling, harmless):
    work.git("init")
    work.git("config", "user.name", author)
    identity = Identity(work.root)
    assert [text for text in telling + harmless if identity.found_in("", text.encode())] == telling


@pytest.mark.slow
def test_export_replaces_only_what_it_wrote(work):
    work.finish()
    with zipfile.ZipFile(other := work.root / "supp.zip", "w") as archive:
        archive.writestr("video.txt", "mine")
    with pytest.raises(evalkit.InputError, match=r"did not write .*supp\.zip"):
        work.export("toy", out=other)
    assert packed(other) == b"mine"
    work.export("toy")
    work.edit("prereg/toy.toml", "Is the new", "Was the new")
    work.amend("toy", reason="wording")
    exported = work.export("toy")
    work.append("toy.preregistration.md", "My addition")
    with zipfile.ZipFile(exported.archive, "a") as archive:
        archive.writestr("appendix.txt", "mine")
    with pytest.raises(evalkit.InputError, match=r"toy\.zip.*toy\.preregistration\.md"):
        work.export("toy")
    assert Path(exported.preregistration).read_text().endswith("My addition")


@pytest.mark.slow
def test_a_report_keeps_an_edited_file_aside_even_after_a_merge_conflict(work):
    work.finish()
    folder = work.report("toy", language="en").page.parent
    work.append("reports/toy/paper/en/methods.tex", "My addition")
    work.append("reports/toy/manifest.json", "=======\n>>>>>>> other\n")
    work.explore("toy", direction="lower")
    assert "methods.kept-1.tex" in str(work.report("toy", language="en"))
    assert work.verify("toy").ok and not work.report("toy", language="en").notes
    (kept,) = folder.rglob("*.kept-*")
    assert kept.read_text().endswith("My addition")


def test_check_and_smoke_send_an_ignored_file_to_the_data(work):
    work.append(".gitignore", ".env\nsets/\n*.log\n")
    (work.root / "sets").mkdir()
    for name in (".env", "sets/a.csv", "old.log"):
        work.append(name, "RATE=1")
    work.edit("train.py", "orders = ", "open('.env')\norders = ")
    work.commit()
    work.small()
    (warning,) = work.check("toy").warnings
    assert 'will not see them: ".env", "sets/".' in warning and '"files"' not in warning
    said = work.smoke("toy").result
    assert 'Name it in "data"' in said and "git" not in said


@pytest.mark.slow
def test_a_replay_without_the_registered_data_accuses_nobody(work):
    work.append("bonus.txt", "5")
    work.edit("train.py", "noise = ", 'gain += int(open("bonus.txt").read())\nnoise = ')
    work.finish(*with_data("bonus.txt"))
    reviewed = evalkit.verify(work.export("toy").archive, replay=1)
    assert str(reviewed).startswith("toy passes the audit, but the replay could not be made.")
    work.append("bonus.txt", "0")
    found = work.verify("toy", replay=1)
    assert (found.ok, list(found.replays.values())) == (True, ["not comparable"])
    assert "the data is no longer what was registered: bonus.txt" in str(found)
