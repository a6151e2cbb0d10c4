"""CFR+ on textbook Leduc, beside OpenSpiel's C++ solver, which takes the same steps.

The usual size is 500 iterations, which bring exploitability under 0.001. The peer does a fifth.
"""

import time

UNIT = "iterations"
ITERATIONS = 500


def ours(scale: int) -> tuple[int, float]:
    from evalkit import exploitability
    from evalkit._games.agents.tabular.cfr import solve

    solve("leduc-textbook", iterations=1)
    start = time.process_time()
    policy = solve("leduc-textbook", iterations=ITERATIONS * scale)
    seconds = time.process_time() - start
    assert exploitability("leduc-textbook", policy) < 1e-3
    return ITERATIONS * scale, seconds


def peer(scale: int) -> tuple[int, float]:
    import pyspiel

    solver = pyspiel.CFRPlusSolver(pyspiel.load_game("leduc_poker"))
    count, start = ITERATIONS * scale // 5, time.process_time()
    for _ in range(count):
        solver.evaluate_and_update_policy()
    return count, time.process_time() - start
