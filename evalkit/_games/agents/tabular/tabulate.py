"""Any agent's probabilities in every information set."""

import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from evalkit._errors import InputError, choices
from evalkit._games.agents.global_generators import global_generators, seed_global_generators
from evalkit._games.agents.openspiel import OpenSpielPolicy, is_openspiel_form, openspiel_table
from evalkit._games.agents.policy import ILLEGAL, Policy, StoredPolicy, View
from evalkit._games.agents.rlcard import RLCardPolicy, ask, rlcard_agents
from evalkit._games.agents.stored import build_policy, load_policy
from evalkit._games.agents.tabular.table import TOLERANCE, NotFinite, TablePolicy, tree_game
from evalkit._games.rules.adapters.openspiel_tree import OpenSpielTree
from evalkit._games.rules.game import Game
from evalkit._games.rules.sequence_form import Floats
from evalkit._games.rules.tree import RLCardTabular, TreeGame
from evalkit._random import deal_keys

Outputs = Literal["probabilities", "logits", "values"]

#: An agent that gives no probabilities is asked this often in each information set, and must
#: always answer the same. In Leduc, one that strays once in 1,000 moves is caught 99.99% of
#: the time.
REPEATS = 32
#: In a larger game it is asked at least twice in each information set, and about this often in
#: total.
_QUESTIONS = 10_000


def tabulate(
    game: str | Game, agent: Any, *, outputs: Outputs | None = None, recurrent: bool = False
) -> TablePolicy:
    """An agent as a table of probabilities, which the exact measures then read in microseconds.

    `agent` is any of these, or a pair of them, one a seat:

    - an RLCard agent (anything with ``eval_step``), or a model from ``rlcard.models``;
    - an OpenSpiel policy, in Python or C++, or the ``to_dict()`` of a ``TabularPolicy``;
    - a torch module from a batch of observations to a number for each action;
    - a function ``(observations, legal) -> numbers`` on NumPy arrays;
    - a table: an array, or a DataFrame or dict by information set, like `TablePolicy.to_frame`;
    - a `Policy`, the path of a policy file, or ``"uniform"``.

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
    if outputs not in (None, *(kinds := ("probabilities", "logits", "values"))):
        raise InputError(f'outputs cannot be "{outputs}". {choices(outputs, kinds, "choices")}')

    if recurrent and not isinstance(agent, Policy):
        raise InputError("recurrent=True is for a Policy, which keeps its memory by slot.")

    if isinstance(agent, OpenSpielPolicy):
        agent = agent.agent
    if is_openspiel_form(game, agent):
        return TablePolicy(game, openspiel_table(game, agent))
    if isinstance(agent, np.ndarray):
        return _from_array(game, agent)
    if isinstance(agent, TablePolicy):
        if agent.game.name != game.name:
            raise InputError(f'The table is for "{agent.game.name}", not for "{game.name}".')
        return agent
    if isinstance(agent, str) and agent in ("uniform", "random"):
        return TablePolicy(game, game.tree.uniform)
    if isinstance(agent, str | PathLike):
        return tabulate(game, load_policy(Path(agent), game))
    if isinstance(agent, StoredPolicy):
        return tabulate(game, build_policy(game, agent))
    if agents := rlcard_agents(agent.agents if isinstance(agent, RLCardPolicy) else agent):
        return _from_rlcard(game, agents)
    if isinstance(agent, Policy):
        return TablePolicy(game, _from_policy(game, agent, recurrent))
    if isinstance(agent, list | tuple) and len(agent) == 2:
        return TablePolicy(game, [_in_seat(game, agent[seat], seat, outputs) for seat in (0, 1)])
    if isinstance(agent, Mapping) or hasattr(agent, "iterrows"):
        return TablePolicy(game, _from_rows(game, agent))
    if callable(agent) and not isinstance(agent, type):
        return TablePolicy(game, _from_numbers(game, _call(game, agent), outputs))
    if isinstance(agent, list | tuple) or hasattr(agent, "__array__"):
        return _from_array(game, agent)
    raise InputError(
        f"Cannot read a policy from {agent!r}. Give an RLCard agent, an OpenSpiel policy, a torch "
        "module, a table, a policy file, or a pair of these."
    )


def _from_array(game: TreeGame, array: Any) -> TablePolicy:
    if isinstance(game, OpenSpielTree) and np.asarray(array, object).ndim == 2:
        raise InputError(
            "A bare array does not say which information set each row is for, and OpenSpiel "
            "orders them otherwise than evalkit. Give the TabularPolicy itself. If the rows are "
            "in the order of to_frame(), give evalkit.TablePolicy(game, array)."
        )
    return TablePolicy(game, array)


def _in_seat(game: TreeGame, agent: Any, seat: int, outputs: Outputs | None) -> Floats:
    if isinstance(game, OpenSpielTree) and is_openspiel_form(game, agent):
        return openspiel_table(game, agent, seat)
    tables = tabulate(game, agent, outputs=outputs).tables
    return tables[seat % len(tables)]


def _from_policy(game: TreeGame, policy: Policy, recurrent: bool) -> Floats:
    if policy.sees_hidden:
        raise InputError("A player that sees the hidden cards has no table, and no exact value.")
    if recurrent or policy.recurrent:
        return _unrolled(game, policy)
    tree = game.tree

    def view(repeat: int) -> View:
        policy.begin(tree.n_infosets)
        keys = deal_keys(0, "tabulate", repeat, count=tree.n_infosets)
        return View(game, tree.example, keys, np.arange(tree.n_infosets), sees_hidden=False)

    if (table := policy.probabilities(view(0))) is not None:
        return table
    repeats = min(REPEATS, 2 + _QUESTIONS // tree.n_infosets)
    actions = np.array([policy.act(view(repeat)) for repeat in range(repeats)])
    return np.array(
        [_deterministic_row(game, at, set(said.tolist())) for at, said in enumerate(actions.T)]
    )


def _unrolled(game: TreeGame, policy: Policy) -> Floats:
    """Tabulate a recurrent policy, by replaying its earlier decisions up to each information set.

    Each information set gets a memory slot of its own.
    """
    tree = game.tree
    paths: list[list[int]] = []
    for infoset, before in enumerate(tree.parent // game.n_actions):
        paths.append([*paths[before], infoset] if before < tree.n_infosets else [infoset])
    table = np.empty(tree.legal.shape)
    policy.begin(tree.n_infosets)
    for depth, level in enumerate(tree.levels):
        slots = np.arange(level.start, tree.n_infosets)
        nodes = tree.example[[paths[slot][depth] for slot in slots]]
        view = View(game, nodes, np.zeros(len(slots), np.uint64), slots, sees_hidden=False)
        if (probabilities := policy.probabilities(view)) is None:
            raise InputError("With recurrent=True, the policy must define probabilities().")
        table[slots] = probabilities
        policy.act(view)
    return table


def _from_rlcard(game: TreeGame, agents: list[Any]) -> TablePolicy:
    if not isinstance(game, RLCardTabular):
        raise InputError(f'RLCard\'s agents cannot play "{game.name}", so have no table in it.')
    tables = np.array([game.tree.uniform] * 2)
    with global_generators():
        seed_global_generators(0)
        for player, infoset in np.ndindex(2, game.tree.n_infosets):
            if game.seats_drawn or game.tree.owner[infoset] == player:
                agent = agents[player % len(agents)]
                tables[player, infoset] = _ask_in_every_suit(game, agent, infoset, player)
    return TablePolicy(game, tables)


def _ask_in_every_suit(game: RLCardTabular, agent: Any, infoset: int, player: int) -> Floats:
    """Return an RLCard agent's probabilities in one information set.

    The agent is asked with every choice of suits, and must answer the same for all.
    """
    name = game.tree.names[infoset]
    repeats = REPEATS // 2 if game.seats_drawn else REPEATS  # there it is asked as both players
    states = game.rlcard_variants(infoset, player)
    rows = []
    for state in states:
        answer = ask(agent, state)
        if answer.probs is not None:
            rows.append(_row(game, name, answer.probs))
            continue
        answers = [answer, *(ask(agent, state) for _ in range(repeats // len(states) - 1))]
        for answer in answers:
            if answer.action == ILLEGAL:
                raise _illegal(game, infoset, answer.said)
        rows.append(_deterministic_row(game, infoset, {answer.action for answer in answers}))
    if not np.allclose(rows, rows[0], rtol=0, atol=1e-9, equal_nan=True):
        raise InputError(
            f'In the information set "{name}", the agent plays the same ranks differently from '
            "one time to the next: it samples without giving probabilities, is random in some "
            "other way (dropout, say), or looks at suits. Exact values need one set of "
            'probabilities, in info["probs"], for each set of ranks and bets.'
        )
    return rows[0]


def _deterministic_row(game: TreeGame, infoset: int, actions: set[int]) -> Floats:
    """Return the one-hot row of an agent that gave `actions`, which must be one legal action."""
    if len(actions) > 1:
        raise InputError(
            f'In the information set "{game.tree.names[infoset]}", the agent samples its action '
            "without giving probabilities, so it has no exact value or exploitability. Return "
            'them (an RLCard agent does so in info["probs"]), or play it in the arena.'
        )
    (action,) = actions
    if not (0 <= action < game.n_actions and game.tree.legal[infoset, action]):
        raise _illegal(game, infoset, action)
    return (np.arange(game.n_actions) == action).astype(np.float64)


def _illegal(game: TreeGame, infoset: int, said: Any) -> InputError:
    legal = [
        f"{name} ({a})" for a, name in enumerate(game.action_names) if game.tree.legal[infoset, a]
    ]
    return InputError(
        f'In the information set "{game.tree.names[infoset]}", the agent plays {said}, which is '
        f"illegal. The legal actions are {', '.join(legal)}."
    )


def _row(game: TreeGame, name: str, given: Any) -> Floats:
    """Return a row of probabilities from a mapping by action name or number, or from a list."""
    actions = list(game.action_names)
    row = np.zeros(len(actions))
    try:
        if not hasattr(given, "items"):
            return np.array(given, dtype=np.float64).reshape(row.shape)
        for action, probability in given.items():
            row[(actions if isinstance(action, str) else range(len(row))).index(action)] = (
                probability
            )
    except (TypeError, ValueError) as error:
        raise InputError(
            f'In the information set "{name}", {given!r} is not a probability for each of '
            f"{', '.join(actions)}."
        ) from error
    return row


def _from_rows(game: TreeGame, table: Any) -> Floats:
    rows = dict(table if isinstance(table, Mapping) else table.iterrows())
    names = game.tree.names
    see = f'evalkit.tabulate("{game.name}", "uniform").to_frame() lists them.'
    if len(rows) < len(table):
        raise InputError("The table names an information set twice. Keep one row for each.")
    if unknown := set(rows) - set(names):
        raise InputError(f"There is no information set {min(map(repr, unknown))}. {see}")
    if missing := [name for name in names if name not in rows]:
        raise InputError(
            f'The table lacks {len(missing)} information sets, such as "{missing[0]}". {see}'
        )
    return np.array([_row(game, name, rows[name]) for name in names])


def _call(game: TreeGame, agent: Any) -> Any:
    observations = game.tree.observations.copy()
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(agent, torch.nn.Module):
        return agent(observations, game.tree.legal.copy())
    # BatchNorm and dropout must not train; each part gets back the mode that it had.
    modes = {module: module.training for module in agent.modules()}
    inputs = torch.from_numpy(observations)
    try:
        with torch.no_grad():
            numbers = agent.eval()(inputs.to(next(agent.parameters(), inputs)))
            return numbers.double().cpu().numpy()
    except (RuntimeError, TypeError, AttributeError) as error:
        raise InputError(
            f"The module must turn observations of shape {observations.shape} into one tensor of "
            f"shape {game.tree.legal.shape}, but: {error}"
        ) from error
    finally:
        for module, mode in modes.items():
            module.training = mode


def _from_numbers(game: TreeGame, given: Any, outputs: Outputs | None) -> Floats:
    legal = game.tree.legal
    numbers = np.asarray(given, dtype=np.float64)
    if numbers.shape != legal.shape:
        raise InputError(
            f"For {len(legal)} observations the agent gave the shape {numbers.shape}. It must "
            f"give {legal.shape}: a number for each action."
        )
    for infoset, _ in np.argwhere(np.isnan(numbers) | (numbers == np.inf))[:1].tolist():
        raise NotFinite(
            f'In the information set "{game.tree.names[infoset]}", the agent gives '
            f"{numbers[infoset]}, which holds a NaN or an infinity."
        )
    outputs = outputs or _recognise(numbers)
    masked = np.where(legal, numbers.clip(np.finfo(float).min), -np.inf)
    if outputs == "values":
        return np.eye(game.n_actions)[masked.argmax(axis=1)]
    if outputs == "logits":
        weights = np.exp(masked - masked.max(axis=1, keepdims=True))
    elif numbers.min() < 0 or not _sum_to_one(numbers):
        return numbers  # for TablePolicy to name the problem
    else:
        weights = numbers * legal
    totals = weights.sum(axis=1, keepdims=True)
    return np.divide(weights, totals, out=game.tree.uniform.copy(), where=totals > 0)


def _recognise(numbers: Floats) -> Outputs:
    if _sum_to_one(numbers):
        return "probabilities"
    if _sum_to_one(np.exp(numbers.clip(max=1))):
        return "logits"
    raise InputError(
        "The agent's numbers are neither probabilities nor their logarithms. Say what they are: "
        'evalkit.tabulate(game, agent, outputs="logits") to play their softmax, or '
        'outputs="values" to play the best.'
    )


def _sum_to_one(numbers: Floats) -> bool:
    return bool(abs(numbers.sum(axis=1) - 1).max() <= TOLERANCE)
