import numpy as np

import evalkit


class Nim(evalkit.Valued):
    """Take one to three from a pile. Whoever takes the last wins. A row is (pile, seat)."""

    name, version, units = "nim", 1, "net wins"
    action_names = ("one", "two", "three")
    observation_shape = (21,)
    payoff_range = (-1.0, 1.0)
    trap_margin = 1.0

    def start(self, deals: np.ndarray) -> np.ndarray:
        piles = 9 + (deals % 12).astype(np.int64)
        return np.column_stack([piles, np.zeros_like(piles)])

    def to_move(self, state: np.ndarray) -> np.ndarray:
        return np.where(state[:, 0] > 0, state[:, 1], -1).astype(np.int8)

    def legal(self, state: np.ndarray) -> np.ndarray:
        return state[:, :1] >= [1, 2, 3]

    def observe(self, state: np.ndarray) -> np.ndarray:
        return np.eye(21, dtype=np.float32)[state[:, 0]]

    def step(self, state: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.column_stack([state[:, 0] - actions - 1, 1 - state[:, 1]])

    def payoffs(self, state: np.ndarray) -> np.ndarray:
        return np.where(state[:, 1:] == [0, 1], -1.0, 1.0)

    # The rest is for move-level measures only.
    def conceal(self, state: np.ndarray) -> np.ndarray:
        return state

    def move_values(self, known: np.ndarray, depth: int) -> evalkit.MoveValues:
        values = np.where((known[:, :1] - [1, 2, 3]) % 4 == 0, 1.0, -1.0)
        exact = np.zeros(len(known), np.int64)
        return evalkit.MoveValues(np.where(self.legal(known), values, np.nan), exact)

    def greedy(self, known: np.ndarray) -> np.ndarray:
        return np.minimum(known[:, 0], 3) - 1
