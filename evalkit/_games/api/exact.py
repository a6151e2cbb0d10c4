"""Exact values of any agent in a game with a tree."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.foreign import as_policy, is_builder, is_own_code
from evalkit._games.agents.openspiel import LEDUC, PlaysBySuit, is_openspiel_policy, with_suits
from evalkit._games.agents.own.batched import ignores_the_batch, trial_batch
from evalkit._games.agents.own.network import is_network
from evalkit._games.agents.own.numbers import as_probabilities
from evalkit._games.agents.own.options import Agent, Outputs
from evalkit._games.agents.players import make_player
from evalkit._games.agents.rlcard import rlcard_agents
from evalkit._games.agents.tabular.best_response import BestResponse
from evalkit._games.agents.tabular.exact import (
    best_responses,
    constant_sum,
    exploitability_of,
    mean_gain,
    nash_conv_of,
    payoffs_of,
)
from evalkit._games.agents.tabular.table import TablePolicy, tree_game
from evalkit._games.agents.tabular.tabulate import tabulate as tabulate_policy
from evalkit._games.api.players import named_spec
from evalkit._games.global_generators import global_seed
from evalkit._games.rules.game import Game
from evalkit._games.rules.tree import TreeGame
from evalkit._text import numerals
from evalkit._text.printing import Printed
from evalkit._text.table import Table


@dataclass(frozen=True, repr=False)
class BestResponseValues(Printed):
    """What a best responder wins. In a zero-sum game, either pair's mean is the exploitability."""

    #: In seat 0, which acts first (the small blind in ``leduc``), and in seat 1.
    by_seat: tuple[float, float]
    #: Against the first agent of a pair, and against the second. A single agent is both.
    by_opponent: tuple[float, float]
    exploitability: float
    nash_conv: float
    units: str

    def _records(self) -> list[dict[str, Any]]:
        return [{"quantity": k, "value": x, "units": self.units} for k, x in self._rows().items()]

    def _text(self) -> list[Table]:
        rows = [(k, numerals.fixed(x, 6), self.units) for k, x in self._rows().items()]
        return [Table(("Quantity", "Value", "Units"), rows, "lrl")]

    def _rows(self) -> dict[str, float]:
        return {
            **{f"best response in seat {i}": x for i, x in enumerate(self.by_seat)},
            **{f"best response against agent {i}": x for i, x in enumerate(self.by_opponent)},
            "exploitability": self.exploitability,
            "NashConv": self.nash_conv,
        }


def tabulate(
    game: str | Game, agent: Any, *, outputs: Outputs | None = None, recurrent: bool = False
) -> TablePolicy:
    """An agent as a table of probabilities, which the exact measures then read in microseconds.

    `agent` is any of these, or a pair of them, one a seat:

    - an RLCard agent (anything with ``eval_step``), or a model from ``rlcard.models``;
    - an OpenSpiel policy, in Python or C++, or the ``to_dict()`` of a ``TabularPolicy``;
    - an OpenSpiel bot or ``rl_agent``;
    - a torch module from observations to a number for each action;
    - a function ``(observation, legal)`` that gives an action or a number for each, or the same
      for a batch of observations;
    - a table: an array, or a DataFrame or dict by information set, like `TablePolicy.to_frame`;
    - a `Policy`, an `Agent`, a player's name as `arena` takes it, or ``"uniform"``.

    An agent that may have a memory is led through its game to each information set, several times
    over. It is refused if its answers vary, or if its state keeps changing from game to game.

    `outputs` says what a module's or function's numbers are: ``"probabilities"``, ``"logits"``, or
    ``"values"`` of which the best is played. Probabilities and their logarithms are recognised
    without it. As in RLCard, what these give to illegal actions is dropped, and the rest rescaled.

    Parameters
    ----------
    game
        A `TreeGame`, or its name.
    agent
        One of the above.
    outputs
        What a module's or function's numbers are, as above.
    recurrent
        For a `Policy` with memory. It is led to each information set through its seat's earlier
        decisions, and asked for `Policy.probabilities` there.

    Returns
    -------
    TablePolicy
        The agent, or the pair.

    Examples
    --------
    >>> float(evalkit.tabulate("leduc", "uniform").to_frame().loc["K:rr", "call"])
    0.5
    """
    game = tree_game(game)
    return tabulate_policy(game, _resolved(game, agent, outputs), recurrent=recurrent)


def exploitability(game: str | Game, agent: Any) -> float:
    """What a best responder wins from an agent on average, over both seats: NashConv ÷ 2.

    Parameters
    ----------
    game
        A constant-sum game with a tree, its name, such as ``"openspiel:kuhn_poker"``, or a
        ``pyspiel.Game``.
    agent
        Whatever `arena` takes, a table, or a pair of these, one a seat: see `tabulate`.

    Returns
    -------
    float
        Zero at a Nash equilibrium. It is in the game's units a game: big blinds in ``"leduc"``, and
        chips in ``"leduc-textbook"``.

    Examples
    --------
    >>> round(evalkit.exploitability("leduc", "uniform"), 6)
    1.471605
    """
    policy = _read_agent(game, agent)
    return exploitability_of(policy.game, policy.tables)


def nash_conv(game: str | Game, agent: Any) -> float:
    """What the two seats together would gain by best responding.

    Parameters
    ----------
    game, agent
        As for `exploitability`, but the payoffs need not have a constant sum.

    Returns
    -------
    float
        Zero at a Nash equilibrium. In a constant-sum game, it is twice the exploitability.

    Examples
    --------
    >>> round(evalkit.nash_conv("leduc-textbook", "uniform"), 6)
    4.747222
    """
    policy = _read_agent(game, agent)
    return nash_conv_of(policy.game, policy.tables)


def best_response_values(game: str | Game, agent: Any) -> BestResponseValues:
    """What a best responder wins from an agent in each seat, and from each agent of a pair.

    Parameters
    ----------
    game, agent
        As for `exploitability`.

    Returns
    -------
    BestResponseValues
        Has the pairs ``by_seat`` and ``by_opponent``. In a zero-sum game, the mean of either is
        ``exploitability``. It also has ``nash_conv`` and ``units``.

    Examples
    --------
    >>> evalkit.best_response_values("leduc-textbook", "uniform").by_seat[0]
    2.0875
    """
    policy = _read_agent(game, agent)
    values = best_responses(policy.game, policy.tables)
    by_opponent = values.mean(axis=1) if policy.game.seats_drawn else values[0, ::-1]
    mean = mean_gain(policy.game, values)
    return BestResponseValues(
        by_seat=tuple(values.mean(axis=0).tolist()),
        by_opponent=(float(by_opponent[0]), float(by_opponent[-1])),
        exploitability=mean,
        nash_conv=2 * mean,
        units=f"{policy.game.units} a game",
    )


def head_to_head(game: str | Game, a: Any, b: Any, *, seat: int | None = None) -> float:
    """The exact expected payoff of one agent against another.

    Parameters
    ----------
    game
        A `TreeGame`, or its name.
    a, b
        Whatever `tabulate` takes.
    seat
        The seat of `a`, where seat 0 acts first. By default, the mean of both.

    Returns
    -------
    float
        What `a` wins, in the game's units a game.

    Examples
    --------
    >>> evalkit.head_to_head("leduc", evalkit.solve("leduc"), "uniform") > 0.5
    True
    """
    if seat not in (None, 0, 1):
        raise InputError(f"seat must be 0, 1, or None for the mean of both; it is {seat!r}.")
    values = payoffs_of(tabulate(game, a), tabulate(game, b))
    return float(values.mean() if seat is None else values[seat])


def best_response(game: str | Game, agent: Any) -> BestResponse:
    """The policy that wins most from an agent, in either seat.

    Parameters
    ----------
    game, agent
        As for `exploitability`. Where a coin gives a pair its seats, as in ``"leduc"``, the
        response does not know which of the two it faces.

    Returns
    -------
    TablePolicy
        A player for the arena, with two further methods. Each gives a DataFrame of the ``most=10``
        information sets that matter most. ``losses`` has the agent's, by how far mending that one
        alone would lower its exploitability. ``gains`` has those where the response gains most
        over playing as the agent does, and all the gains add up to the exploitability.

    Examples
    --------
    >>> response = evalkit.best_response("leduc", "uniform")
    >>> round(evalkit.head_to_head("leduc", response, "uniform"), 6)
    1.471605
    >>> round(float(response.gains(None)["gain"].sum()), 6)
    1.471605
    """
    policy = _read_agent(game, agent)
    constant_sum(policy.game)
    return BestResponse(policy)


def _read_agent(game: str | Game, agent: Any) -> TablePolicy:
    """Tabulate an agent.

    An OpenSpiel policy that depends on suits is tabulated in OpenSpiel's Leduc, which has them.
    """
    try:
        return tabulate(game, agent)
    except PlaysBySuit:
        return tabulate(LEDUC, with_suits(agent))


def _resolved(game: TreeGame, agent: Any, outputs: Outputs | None) -> Any:
    """Turn a player's name, or the user's code, into a policy. A table is returned as it is."""
    if isinstance(agent, str) and agent != "uniform":
        with global_seed():
            return make_player(named_spec(agent, Path()), game, Path())
    if isinstance(agent, list | tuple) and len(agent) == 2:
        if not all(hasattr(part, "step") for part in agent):
            return [_resolved(game, part, outputs) for part in agent]
    elif not is_own_code(agent) or is_openspiel_policy(agent):
        return agent
    options = agent if isinstance(agent, Agent) else Agent(agent)
    options = replace(options, outputs=outputs or options.outputs)
    if _takes_only_batches(game, options):
        observations, legal = trial_batch(game, options.tensor)
        if np.shape(options.agent(observations, legal))[:1] != (len(legal),):
            # It answers for the whole game, whatever it is asked.
            return _whole_table(game, options)
        if not ignores_the_batch(options.agent, observations, legal):
            raise InputError(
                "The function's answer to an observation depends on the rest of the batch, so it "
                "has no exact value. Give a function of one observation and its mask."
            )
        options = replace(options, batched=True)
    return as_policy(options, game, getattr(agent, "__name__", type(options.agent).__name__), {})


def _takes_only_batches(game: TreeGame, options: Agent) -> bool:
    """Whether the agent is a function that can answer a batch, but not a single observation."""
    function = options.agent
    if options.batched or not callable(function) or is_builder(function, {}):
        return False
    if is_network(function) or is_openspiel_policy(function) or rlcard_agents(function):
        return False
    observations, legal = trial_batch(game, options.tensor)

    def dimensions(rows: int | slice) -> int | None:
        try:
            with global_seed():
                return np.ndim(function(observations[rows].copy(), legal[rows].copy()))
        except Exception:
            return None

    return dimensions(0) in (None, 2) and dimensions(slice(None)) in (1, 2)


def _whole_table(game: TreeGame, options: Agent) -> TablePolicy:
    tree = game.tree
    numbers = np.asarray(options.agent(tree.observations.copy(), tree.legal.copy()), np.float64)
    return TablePolicy(game, as_probabilities(numbers, tree.legal, options.outputs))
