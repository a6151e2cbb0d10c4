"""The four kinds of memory, with a scripted model, and the probes."""

import itertools
import math
import re

import numpy as np
import pytest
from scipy import stats

import evalkit
from evalkit import get_game
from evalkit._games.agents.language.endpoint import Endpoint, Reply
from evalkit._games.agents.language.memory import MEMORIES, Episode, word_counts
from evalkit._games.moves import questions

MODEL = "language-model(url='http://127.0.0.1:9/v1', model='scripted', memory='{}')"


def remember(kind, replies, *outcomes, positions=()):
    asked, replies = [], iter(replies)
    memory = MEMORIES[kind](lambda request: asked.append(request) or next(replies), word_counts)
    for outcome, position in itertools.zip_longest(outcomes, positions, fillvalue="X O"):
        memory.learn(Episode([(position, "a")], outcome, outcome))
    return memory, asked


def test_the_playbook_is_rewritten_from_the_old_one():
    memory, asked = remember("cel", ["rules 1", "plan 1", "rules 2", ""], -1, 1)
    assert "You lost" in asked[0] and "You won" in asked[2] and "plan 1" in asked[3]
    assert re.findall(r"\w+ \d", memory.recall("")) == ["rules 2", "plan 1"]


@pytest.mark.parametrize("kind", ["cel", "evotest", "evolver", "reasoning-bank"])
def test_the_whole_game_is_read(kind):
    memory, asked = remember(kind, ["note"] * 2)
    memory.learn(Episode([(f"position {n}", f"move {n}") for n in range(9)], -1, -1))
    assert all(f"position {n}\nHere you played move {n}." in asked[0] for n in range(9))


def test_evolution_rewrites_the_parent_with_the_highest_bound_and_plays_the_child():
    games = ["game 0", "game 1", "game 2", "game 3"]
    memory, asked = remember("evotest", ["one", "two", "three", "four"], *[-1] * 4, positions=games)
    # In units of √ln N: the root has 1/√2 against its child's 0.8, and against the grandchild's
    # 0.64. Then the root has 1/√3, and its second child 0.8.
    assert [request[:6] for request in asked] == ["game 0", "game 1", "game 0", "game 3"]
    assert "was:\nthree" in asked[3] and memory.recall("").endswith("four")


def test_evolution_keeps_guidance_that_won_until_it_loses():
    memory, asked = remember("evotest", ["good", "better"], -1, 1, 1)
    assert len(asked) == 1 and memory.recall("").endswith("good")
    memory, asked = remember("evotest", ["good", "better"], -1, 1, -1)
    assert "You won" in asked[1] and memory.recall("").endswith("better")


def test_principles_are_merged_from_a_similarity_of_85_hundredths():
    angles = {"first": 0, "near": math.acos(0.86), "far": math.acos(0.84)}
    replies = iter(angles)
    memory = MEMORIES["evolver"](
        lambda _: next(replies), lambda text: {0: math.cos(angles[text]), 1: math.sin(angles[text])}
    )
    for _ in angles:
        memory.learn(Episode([], 0, 0))
    assert memory.recall("").splitlines()[1:] == ["- far", "- first"]


def test_principles_are_merged_scored_and_dropped():
    replies = ["Take the centre column", "take the centre column!", "Block threes", "", ""]
    assert remember("evolver", replies, -1, -1, -1)[0].recall("").splitlines()[1:] == [
        "- Block threes",
        "- Take the centre column",
    ]
    assert "centre" not in remember("evolver", replies, *[-1] * 5)[0].recall("")
    assert "centre" in remember("evolver", replies, *[1] * 5)[0].recall("")


def test_up_to_three_lessons_of_the_most_similar_game_are_recalled_once_a_game():
    replies = ["My lessons:\n1. A: a\n2. B: b\n\n- C: c\n4. D: d", "E: e"]
    memory, _ = remember("reasoning-bank", replies, -1, 1, positions=["card K", "card J"])
    assert memory.recall("your card K").splitlines()[1:] == ["- A: a", "- B: b", "- C: c"]
    assert "A: a" in memory.recall("card J")
    memory.begin()
    assert memory.recall("card J").splitlines()[1:] == ["- E: e"]


def script(monkeypatch, reply):
    monkeypatch.setattr(
        Endpoint,
        "chat",
        lambda _, messages, usable, **__: Reply(reply(*(m["content"] for m in messages)), False),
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
        "four-in-a-row", {"m": MODEL.format(kind), "g": "search(depth=2)"}, games=4, out=out, jobs=1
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
