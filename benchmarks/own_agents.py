"""Two of a user's own agents in Connect Four, one game at a time, against a plain OpenSpiel loop.

Ours is the whole of `arena`, with its log and its figures. The peer keeps only the payoffs.
``python -m benchmarks.own_agents`` gives the ratio in several games.
"""

import random
import time

import numpy as np

UNIT = "games"
GAMES = 10_000


class Uniform:
    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)

    def __call__(self, observation: np.ndarray, legal: np.ndarray) -> int:
        return self._rng.choice(legal.nonzero()[0])


def ours(scale: int, name: str = "connect_four") -> tuple[int, float]:
    from evalkit import arena

    agents = {"a": Uniform(1), "b": Uniform(2)}
    arena(f"openspiel:{name}", agents, games=20)
    started = time.process_time()
    arena(f"openspiel:{name}", agents, games=GAMES * scale)
    return GAMES * scale, time.process_time() - started


def peer(scale: int, name: str = "connect_four") -> tuple[int, float]:
    import pyspiel

    game, agents, rng, payoffs = (
        pyspiel.load_game(name),
        (Uniform(1), Uniform(2)),
        random.Random(0),
        [],
    )
    has_information_state = game.get_type().provides_information_state_tensor
    started = time.process_time()
    for number in range(GAMES * scale):
        state = game.new_initial_state()
        while not state.is_terminal():
            if state.is_chance_node():
                state.apply_action(rng.choices(*zip(*state.chance_outcomes(), strict=True))[0])
                continue
            seen = (
                state.information_state_tensor()
                if has_information_state
                else state.observation_tensor()
            )
            agent = agents[state.current_player() ^ number % 2]
            legal = np.array(state.legal_actions_mask(), bool)
            state.apply_action(agent(np.array(seen, np.float32), legal))
        payoffs.append(state.returns()[number % 2])
    return GAMES * scale, time.process_time() - started


if __name__ == "__main__":
    print("| game | ours, games/s | plain loop, games/s | ratio |\n|---|--:|--:|--:|")
    for game in ("kuhn_poker", "leduc_poker", "tic_tac_toe", "hex(board_size=3)", "connect_four"):
        rates = [count / seconds for count, seconds in (side(2, game) for side in (ours, peer))]
        print(f"| `{game}` | {rates[0]:,.0f} | {rates[1]:,.0f} | {rates[0] / rates[1]:.2f} |")
