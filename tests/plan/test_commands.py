"""Plans whose trainer would run, but not as they seem to say; and plans past the limits."""

import pytest

import evalkit

COMMAND = '"-S", "train.py", "{arm}"'
FUNCTION = "command = [", 'function = "fit:train"\n# ['


@pytest.mark.parametrize(
    ("edits", "says"),
    [
        (("gain = 2 }", "gain = 2, rate = 3 }"), "toy.toml:15: arms.new.params.rate never reaches"),
        (("gain = 2 }", "gain = [2, 3] }"), "arms.new.params.gain is a list, and elsewhere one"),
        (('"{arm}", ', "", "gain = 2", "gain = 1.0"), '"old" and "new" run the same command line'),
        (FUNCTION, 'Give the function an argument "params"'),
    ],
)
def test_a_slip_is_an_error(lab, edits, says):
    (lab.root / "fit.py").write_text("def train(seed, out): ...")
    with pytest.raises(evalkit.InputError) as caught:
        lab.check(lab.write(*edits))
    assert says in str(caught.value)


def test_what_may_be_meant_is_allowed(lab):
    nested = "gain = 1 }", "gain = { a = 1 } }", "gain = 2 }", "gain = { a = 2 } }"
    assert lab.check(lab.write(*nested)).warnings == ()
    lists = "gain = 1 }", "gain = [64] }", "gain = 2 }", "gain = [64, 64] }"
    assert ["whole list" in text for text in lab.check(lab.write(*lists)).warnings] == [True] * 2


def tables(kind, count):
    return "".join(f"[{kind}.n{number}]\n" for number in range(count))


@pytest.mark.parametrize(
    ("add", "says"),
    [
        (f"[{'.'.join('a' * 1200)}]\n", "nested more than 32 deep"),
        (f"x = {{ {'.'.join('a' * 100_000)} = 1 }}\n", "nested more than 32 deep"),
        (f"x = {'[' * 40}{']' * 40}\n", "nested more than 32 deep"),
        (f"x = {'{a = ' * 1200}1{'}' * 1200}\n", "nested more than 32 deep"),
        (f"value = {'9' * 5000}\n", "too large"),
        (f"value = 0x{'f' * 5000}\n", "beyond 2⁶⁴"),
        (f"value = {'9' * 400}\n", "beyond 2⁶⁴"),
        (tables("arms", 3000) + tables("tasks", 3000), "3,002 arms × 3,000 tasks"),
    ],
    ids=range(8),
)
def test_a_plan_past_the_limits_is_refused_before_any_work(lab, add, says):
    result = lab.cli("check", lab.write(add=add))
    assert (result.exit_code, says in result.stderr) == (2, True)


def test_a_confirmatory_command_must_be_told_its_seed(lab):
    with pytest.raises(evalkit.GuardError, match="The command has no"):
        lab.register(lab.write('"{seed}"', '"1"'))
    pilot = lab.write('"{seed}"', '"1"', "title =", 'kind = "pilot"\ntitle =')
    assert "The command has no {seed}" in lab.register(pilot).warnings[0]
