"""The four kinds of memory, with a scripted model, and the probes."""

import itertools
import re

import numpy as np
import pytest
from scipy import stats

import evalkit
from evalkit._agents.language.endpoint import Endpoint
from evalkit._agents.language.memory import MEMORIES, Episode
from evalkit._games.registry import get_game
from evalkit._moves import questions

MODEL = "language-model(url='http://127.0.0.1:9/v1', model='scripted', memory='{}')"


def remember(kind, replies, *outcomes, positions=()):
    asked, replies = [], iter(replies)
    memory = MEMORIES[kind](lambda request: asked.append(request) or next(replies))
    for outcome, position in itertools.zip_longest(outcomes, positions, fillvalue="X O"):
        memory.learn(Episode([(position, "a")], outcome, outcome))
    return memory, asked


def test_the_playbook_is_rewritten_from_the_old_one():
    memory, asked = remember("cel", ["rules 1", "plan 1", "rules 2", ""], -1, 1)
    assert "You lost" in asked[0] and "You won" in asked[2] and "plan 1" in asked[3]
    assert re.findall(r"\w+ \d", memory.recall("")) == ["rules 2", "plan 1"]


def test_evolution_goes_back_to_the_guidance_that_won():
    memory, asked = remember("evotest", ["good", "bad", "worse"], -1, 1, -1)
    assert "good" in asked[1] and "bad" in asked[2]
    assert memory.recall("").endswith("good")


def test_principles_are_merged_scored_and_dropped():
    replies = ["Take the centre column", "take the centre column!", "Block threes", "", ""]
    assert remember("evolver", replies, -1, -1, -1)[0].recall("").splitlines()[1:] == [
        "- Block threes",
        "- Take the centre column",
    ]
    assert "centre" not in remember("evolver", replies, *[-1] * 5)[0].recall("")
    assert "centre" in remember("evolver", replies, *[1] * 5)[0].recall("")


def test_lessons_are_recalled_by_the_likeness_of_positions():
    boards = ["X . . .", ". X . .", ". . X .", ". . . X", "O O O O"]
    memory, _ = remember("reasoning-bank", "abcde", *[-1] * 5, positions=boards)
    assert memory.recall("X . . .").splitlines()[1:] == ["- a", "- e", "- d"]


def script(monkeypatch, reply):
    monkeypatch.setattr(
        Endpoint, "chat", lambda _, messages, **__: reply(*(m["content"] for m in messages))
    )


def offered(question):
    found = re.search(r"Legal actions: (.*)\.\n", question)
    return found and found[1].split(", ")


@pytest.mark.parametrize("kind", MEMORIES)
def test_a_lesson_changes_the_next_game(kind, monkeypatch, tmp_path):
    def reply(system, question):
        if legal := offered(question):
            return legal[-1 if "Go right" in system else 0]
        return "<think>hm</think>Go right"

    script(monkeypatch, reply)
    out = tmp_path / "games.parquet"
    evalkit.arena(
        "four-in-a-row", {"m": MODEL.format(kind), "g": "greedy"}, games=4, out=out, jobs=1
    )
    moves = evalkit.moves(out, depth=1).trajectories.moves.query("group == 'm'")
    assert "".join(moves.groupby("game")["move"].first()[:2]) == ("aa" if kind == "none" else "ag")


@pytest.mark.parametrize("name", ["four-in-a-row", "othello6", "circle-cat"])
def test_the_probes_tell_a_model_that_knows_from_one_that_guesses(name, monkeypatch):
    board = get_game(name)
    monkeypatch.setattr(board, "usual_depth", 2)
    asked = [make(board, 24, 0) for make in questions.IN_WORDS]
    known = {q.text: q.right[0] for q in [*asked[0], *asked[2]]}
    script(monkeypatch, lambda _, q: known.get(q.partition("\n\nLegal")[0], offered(q)[0]))
    found = evalkit.probe(name, MODEL.format("none"), opponent="greedy", questions=24, games=2)
    assert [level.passed for level in found.levels] == [True, False, True, False]
    assert found.first_failed == 2 and "24 of 24" in str(found)
    guessed = found.levels[1]
    assert guessed.p == pytest.approx(stats.binom.sf(guessed.correct - 1, 24, 0.5))
    assert found.levels[3].to_beat == found.levels[3].correct / 24


@pytest.mark.slow
def test_the_questions_answers_are_right():
    board = get_game("four-in-a-row")
    for question in questions.next_boards(board, 10, 1):
        move = re.search(r"you play (\w)\.", question.text)[1]
        before, *options = (
            np.array([line.split()[1:] for line in drawn.splitlines()])
            for drawn in re.findall(r"(?:^\d .*\n?){6}", question.text, re.M)
        )
        _, columns = np.nonzero(options["AB".index(question.right[0])] != before)
        assert ["abcdefg"[column] for column in columns] == [move]
    for question in questions.rankings(board, 10, 1):
        assert len(set(question.answers)) == 2 and question.right[0] in question.answers


@pytest.mark.slow
def test_level_four_tells_a_learner_from_a_player_that_does_not_learn():
    options = {"opponent": "greedy", "questions": 60, "games": 12}
    learner = "simulated-learner(depth=4, mistakes=1, final_mistakes={}, half_life=1)"
    assert evalkit.probe("four-in-a-row", learner.format(0), **options).first_failed is None
    assert evalkit.probe("four-in-a-row", learner.format(1), **options).first_failed == 4
