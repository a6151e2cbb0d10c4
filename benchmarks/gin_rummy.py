"""Random play in Gin Rummy, against RLCard's environment.

A step on either side builds the observation and the legal actions, picks one and takes it.
"""

import time

import numpy as np

UNIT = "steps"


def ours(scale: int) -> tuple[int, float]:
    from evalkit._games.agents.simple import random_actions
    from evalkit._games.rules.game import NOBODY
    from evalkit._games.rules.registry import get_game
    from evalkit._random import deal_keys, derive

    game = get_game("gin-rummy")

    def play(batch: int) -> int:
        keys = deal_keys(0, batch, count=1024)
        state, steps = game.start(keys), 0
        while len(state):
            game.observe(state)
            keys = derive(keys, 0)
            state = game.step(state, random_actions(game.legal(state), keys))
            steps += len(state)
            going = game.to_move(state) != NOBODY
            if not going.all():
                game.payoffs(state[~going])
                state, keys = state[going], keys[going]
        return steps

    play(0)
    started = time.perf_counter()
    return sum(map(play, range(16 * scale))), time.perf_counter() - started


def peer(scale: int) -> tuple[int, float]:
    """It plays 60 games for each 16,384 of ours."""
    import rlcard

    env, rng = rlcard.make("gin-rummy", {"seed": 0}), np.random.default_rng(0)
    steps, started = 0, time.perf_counter()
    for _ in range(60 * scale):
        state, _ = env.reset()
        while not env.is_over():
            legal = state["raw_legal_actions"]
            state, _ = env.step(legal[rng.integers(len(legal))])
            steps += 1
        env.get_payoffs()
    return steps, time.perf_counter() - started
