import json

import pytest

import evalkit
from evalkit._plan.source import parse_source


def errors(lab, *edits, error=evalkit.InputError, **options):
    with pytest.raises(error) as caught:
        lab.check(lab.write(*edits, **options))
    return str(caught.value)


@pytest.fixture
def starter(lab):
    lab.init("start")
    return (lab.root / "prereg/start.toml").read_text()


def line_of(lab, text):
    lines = (lab.root / "prereg/toy.toml").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.startswith(text))


def test_the_starter_is_valid_and_says_what_it_can_detect(lab, starter):
    checked = lab.check("prereg/start.toml")
    assert (checked.runs, checked.warnings) == (20, ())
    # The paired t test needs 1.00 standard deviations with ten pairs; sign flips need as much.
    assert checked.detectable["H1"] == pytest.approx(1.0, abs=0.08)


def test_all_errors_come_at_once_with_their_lines(lab, starter):
    edits = {
        "episodes = 20_000": "episods = 20_000",
        "count = 10": 'count = "ten"',
        'treatment = "scaled"': 'treatment = "scaeld"',
        "reward = { divide": "reward = { devide",
        'test = "robust"': 'test = "signflip"',
        "alpha = 0.05": "alpha = 5",
    }
    text = errors(lab, *(part for pair in edits.items() for part in pair), plan=starter)
    expected = {
        "episods": 'Did you mean "episodes"?',
        "count": "It must be a whole number.",
        "treatment": 'H1 names the arm "scaeld". Did you mean "scaled"?',
        "reward": 'Did you mean "divide"?',
        "test": 'Did you mean "sign-flip"?',
        "alpha": "less than 0.5",
    }
    for start, advice in expected.items():
        place = f"prereg/toy.toml:{line_of(lab, start)}: "
        assert any(line.startswith(place) and advice in line for line in text.splitlines()), text


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("[analysis]", "[analysys]", 'Did you mean "analysis"?'),
        ('game = "leduc"', 'game = "leduck"', 'Did you mean "leduc"?'),
        ('game = "leduc"\n', "", "needs a game"),
        ('"nfsp"', '"NFSP"', 'Did you mean "nfsp"?'),
        ("algorithm =", "algoritm =", 'Did you mean "algorithm"?'),
        ('"exploitability"', '"exploitabilty"', 'Did you mean "exploitability"?'),
        ('summary = "final"', 'sumary = "final"', 'Did you mean "summary"?'),
        ('summary = "final"', 'summary = "last"', 'needs the key "k"'),
        ('summary = "final"', 'summary = "at"\nstep = 2100', "The nearest is 2000"),
        ('"exploitability"', '"payoff"\nopponent = "cfrr"', 'Did you mean "cfr"?'),
        ("count = 10", "count = true", "whole number"),
        ("count = 10", "count = 10\nlist = [1]", 'either "count"'),
        ("count = 10", "list = [1, 2, 3, 4, 5, 6, 6]", "listed twice"),
        ("count = 10", "count = 99999999", "10000"),
        ("alpha = 0.05", "alpha = nan", "NaN"),
        ("alpha = 0.05", "alpha = 0,05", "not valid TOML"),
        ('"leduc"', "“leduc”", "straight quotes"),
        ('direction = "different"', 'direction = "equivalent"', "needs smallest_effect"),
        ('control = "terminal"', 'control = "scaled"', "the treatment itself"),
        ('control = "terminal"', 'value = 1\nunit = "deal"', "only for fixed players"),
        ("checkpoint_every = 2_000", "checkpoint_every = 1", "limit is 10,000"),
        ('diverged = "worst-and-omit"', 'diverged = "worst"', 'needs "worst"'),
        ('kind = "confirmatory"', "format = 2", "takes 1"),
        ("[hypotheses.H1]", "[[hypotheses]]", "must be a table"),
        ('title = "Does', 'title.fr = "Does', '"en" and "zh"'),
    ],
)
def test_an_error_names_its_fix(lab, starter, old, new, says):
    assert says in errors(lab, old, new, plan=starter)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("{params.gain}", "{params.gian}", 'Did you mean "params.gain"?'),
        ('files = ["train.py"]', 'files = ["../train.py"]', "not a path inside"),
        ('files = ["train.py"]', 'files = ["src/*.py"]', "No file in the workspace matches"),
        ("steps = [10, 20, 30]", 'output = { format = "rlcard" }', "steps fixed in the plan"),
        ('summary = "auc"', 'summary = "best"\nbetter = "higher"', "same games"),
        ("params = { gain = 2 }", "params = { gain = 2 }\nsteps = [10, 30]", "different checkp"),
    ],
)
def test_errors_of_a_command(lab, old, new, says):
    assert says in errors(lab, old, new)


def test_a_plan_must_be_able_to_come_out_both_ways(lab, starter):
    refused = {"error": evalkit.GuardError}
    assert "at least 6 seeds" in errors(lab, "count = 10", "count = 5", plan=starter, **refused)
    assert "at least 7 seeds" in errors(lab, "count = 7", "count = 6", **refused)
    assert "same settings" in errors(lab, "divide = 7", "divide = 1", plan=starter, **refused)
    assert "Look later" in errors(lab, add="[sequential]\nlooks = [4]\n", **refused)
    assert lab.cli("register", "prereg/toy.toml").exit_code == 1
    assert not list(lab.root.glob("prereg/*.json*"))


def test_warnings(lab):
    lab.write("count = 7", "list = [7, 8, 9, 10, 11, 12, 13]", '["train.py"]', "[]")
    close, unpinned = lab.check("toy").warnings
    assert "Vectorised environments" in close
    assert 'Runs will not see "train.py"' in unpinned


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_comments_order_and_line_endings_leave_the_digest_alone(lab, starter, encoding):
    head, _, tail = starter.partition("[analysis]")
    head, _, middle = head.partition("[seeds]")
    other = f"{head}# reworded\n[analysis]{tail}\n[seeds]{middle}".replace("20_000", "20000")
    other = other.replace('alpha = 0.05\ncorrection = "holm"', "correction = 'holm'\nalpha = 5e-2")
    (lab.root / "prereg/other.toml").write_bytes(other.replace("\n", "\r\n").encode(encoding))
    first, second = lab.register("start"), lab.register("other")
    assert first.digest == second.digest
    assert not set(first.seeds) & set(second.seeds)
    assert lab.register(lab.write("20_000", "20_001", plan=starter)).digest != first.digest


def test_the_lock_holds_every_default(lab, starter):
    lab.register("start")
    lock = json.loads((lab.root / "prereg/start.lock.json").read_text())
    assert "rl_learning_rate" not in lock["plan"]["train"]
    assert lock["resolved"]["recipes"]["scaled"][""]["settings"]["rl_learning_rate"] == 0.1
    assert {"game leduc", "trainer nfsp", "method robust"} <= lock["versions"].keys()


def test_lines_are_found_past_text_that_looks_like_keys():
    text = 'a = """\n[b]\nc = 1\n"""\n[b."x.y"]\nlist = [\n 1,\n]\nd.e = { f = 1 }\n'
    source = parse_source(text, "plan")
    assert [source.line(("b", "x.y", *keys)) for keys in ((), ("list",), ("d", "e", "f"))] == [
        5,
        6,
        9,
    ]


def test_a_password_in_an_address_is_not_repeated(lab):
    text = errors(lab, "count = 7", "count = http://me:hunter2@localhost/v1")
    assert "http://***@localhost" in text
