"""Any agent's probabilities in every information set."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._errors import EvalkitError, InputError
from evalkit._games.agents.openspiel import OpenSpielPolicy, is_openspiel_form, openspiel_table
from evalkit._games.agents.own.batched import is_close
from evalkit._games.agents.own.numbers import TOLERANCE
from evalkit._games.agents.own.sequential import BySeat, Choice, SequentialAgent, with_imports
from evalkit._games.agents.policy import ILLEGAL, BuiltInPlayer, Policy, StoredPolicy, View
from evalkit._games.agents.rlcard import RLCardPolicy, ask, rlcard_agents
from evalkit._games.agents.stored import build_policy, load_policy
from evalkit._games.agents.tabular.steady import steady_table
from evalkit._games.agents.tabular.table import TablePolicy, tree_game
from evalkit._games.global_generators import (
    global_generators,
    global_seed,
    seed_global_generators,
)
from evalkit._games.rules.adapters.openspiel_tree import OpenSpielTree
from evalkit._games.rules.game import Game
from evalkit._games.rules.sequence_form import Floats
from evalkit._games.rules.single import SingleTreeGame
from evalkit._games.rules.tree import RLCardTabular, Tree, TreeGame
from evalkit._random import deal_keys, generator

#: An agent that gives no probabilities is asked this often in each information set, and must
#: always answer the same. In Leduc, one that strays once in 1,000 moves is caught 99.99% of
#: the time.
REPEATS = 32
#: In a larger game it is asked at least twice in each information set, and about this often in
#: total.
_QUESTIONS = 10_000
#: How many information sets a quick check tries.
_SAMPLE = 24


def tabulate(game: str | Game, agent: Any, *, recurrent: bool = False) -> TablePolicy:
    """Return a policy, a table in any form, a library's agent or a pair of these as a table.

    With `recurrent`, a `Policy` is led to each information set through its earlier decisions.
    """
    game = tree_game(game)
    if recurrent and not isinstance(agent, Policy):
        raise InputError("recurrent=True is for a Policy, which keeps its memory by slot.")

    if isinstance(agent, BySeat) and all(isinstance(one, OpenSpielPolicy) for one in agent.agents):
        agent = agent.agent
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
        return steady_table(agent, lambda: _from_rlcard(game, agents))
    if isinstance(agent, SequentialAgent):
        return steady_table(agent, lambda: TablePolicy(game, _from_sequential(game, agent)))
    if isinstance(agent, Policy):
        return steady_table(agent, lambda: TablePolicy(game, _from_policy(game, agent, recurrent)))
    if isinstance(agent, list | tuple) and len(agent) == 2:
        return TablePolicy(game, [_in_seat(game, agent[seat], seat) for seat in (0, 1)])
    if isinstance(agent, Mapping) or hasattr(agent, "iterrows"):
        return TablePolicy(game, _from_rows(game, agent))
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


def _in_seat(game: TreeGame, agent: Any, seat: int) -> Floats:
    if isinstance(game, OpenSpielTree) and is_openspiel_form(game, agent):
        return openspiel_table(game, agent, seat)
    tables = tabulate(game, agent).tables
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

    table = policy.probabilities(view(0))
    if table is None:
        actions = np.array([policy.act(view(repeat)) for repeat in range(_repeats(tree))])
        table = np.array(
            [_deterministic_row(game, at, set(said.tolist())) for at, said in enumerate(actions.T)]
        )
    if not isinstance(policy, BuiltInPlayer) and policy.recurrent is None:
        _check_alone(game, policy, table)
    return table


def _repeats(tree: Tree) -> int:
    return min(REPEATS, 2 + _QUESTIONS // tree.n_infosets)


def _shuffled(count: int, repeat: int) -> list[int]:
    return generator(0, "tabulate", repeat).permutation(count).tolist()


def _check_alone(game: TreeGame, policy: Policy, table: Floats) -> None:
    """Refuse a policy whose answers to single decisions are not those that it gave in a batch."""
    for infoset in _shuffled(game.tree.n_infosets, 0)[:_SAMPLE]:
        policy.begin(1)
        keys = deal_keys(0, "alone", count=1, first=infoset)
        view = View(game, game.tree.example[[infoset]], keys, np.arange(1), sees_hidden=False)
        alone = policy.probabilities(view)
        if alone is None:
            alone = np.arange(game.n_actions) == np.reshape(policy.act(view), (1, 1))
        if not is_close(alone[0], table[infoset]):
            raise _inconsistent(game, infoset)


def _from_sequential(game: TreeGame, agent: SequentialAgent) -> Floats:
    """Tabulate an agent that may have a memory, by playing its game up to each information set.

    Each set is visited several times, in different orders, and must always get the same answer.
    """
    tree, turn = game.tree, SingleTreeGame(game)
    table, known = np.zeros(tree.legal.shape), np.zeros(tree.n_infosets, bool)
    # An agent that could look at hidden cards is tried with all of them.
    nodes = np.flatnonzero(tree.infoset >= 0) if agent.is_shown_everything else tree.example

    def visit(order: list[int]) -> bool:
        """Ask the agent at these of the `nodes`. Return whether it always gave probabilities."""
        gives_probabilities = True
        for node in nodes[order].tolist():
            if (choice := _choice_at(agent, turn, node)) is None:
                continue
            infoset = turn.infoset
            if isinstance(choice, int):
                gives_probabilities = False
                before = np.flatnonzero(table[infoset]).tolist()
                choice = _deterministic_row(game, infoset, {choice, *before})
            if known[infoset] and not abs(choice - table[infoset]).max() <= TOLERANCE:
                raise _inconsistent(game, infoset)
            table[infoset], known[infoset] = choice, True
        return gives_probabilities

    def visit_all() -> None:
        # A few sets come first, so that an agent that samples is found out at once.
        for _ in range(3):
            visit(_shuffled(len(nodes), 0)[:_SAMPLE])
        repeats = 2 if visit(list(range(len(nodes)))) else _repeats(tree)
        for repeat in range(1, repeats):
            visit(_shuffled(len(nodes), repeat))
        agent.new_game()

    try:
        with global_seed():
            with_imports(agent, visit_all)()
    except EvalkitError:
        raise
    except Exception as error:
        raise InputError(
            f'In the information set "{tree.names[turn.infoset]}", the agent crashed: '
            f"{type(error).__name__}: {error}"
        ) from error
    return np.where(known[:, None], table, tree.uniform)


def _choice_at(agent: SequentialAgent, turn: SingleTreeGame, node: int) -> Choice | None:
    """Start a game, lead the agent through its decisions up to `node`, and return its last answer.

    Return None if it has no answer there, and its own play would never get there either.
    """
    tree, path, below = turn.game.tree, [], node
    while (above := tree.above.item(below)) >= 0:
        if tree.seat.item(above) == tree.seat.item(node):
            path.append((above, tree.label.item(below)))
        below = above
    agent.new_game()
    has_strayed = False
    try:
        for earlier, action in reversed(path):
            turn.go_to_node(earlier)
            choice = agent.strategy(turn)
            has_strayed |= bool(
                choice != action if isinstance(choice, int) else choice[action] == 0
            )
        turn.go_to_node(node)
        choice = agent.strategy(turn)
    except Exception as error:
        if has_strayed and not isinstance(error, EvalkitError):
            return None
        raise
    is_illegal = isinstance(choice, int) and choice not in turn.legal
    return None if has_strayed and is_illegal else choice


def _inconsistent(game: TreeGame, infoset: int) -> InputError:
    return InputError(
        f'In the information set "{game.tree.names[infoset]}", the agent\'s answer changes from '
        "one time to the next, so it has no exact value. It may depend on the rest of a batch, on "
        "earlier games, on hidden cards or on chance. Play it in the arena, or find a lower bound "
        "with `evalkit exploit`."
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
        places = [
            (player, infoset)
            for player, infoset in np.ndindex(2, game.tree.n_infosets)
            if game.seats_drawn or game.tree.owner[infoset] == player
        ]
        for player, infoset in places:
            agent = agents[player % len(agents)]
            tables[player, infoset] = _ask_in_every_suit(game, agent, infoset, player)
        # An agent with a memory answers otherwise in another order.
        for player, infoset in (places[at] for at in _shuffled(len(places), 0)):
            answer = ask(agents[player % len(agents)], game.rlcard_variants(infoset, player)[0])
            row: Any = np.arange(game.n_actions) == answer.action
            if answer.probs is not None:
                row = _row(game, game.tree.names[infoset], answer.probs)
            if not is_close(row, tables[player, infoset]):
                raise _inconsistent(game, infoset)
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
            "without giving probabilities, or remembers earlier games, so it has no exact value or "
            'exploitability. Return the probabilities (an RLCard agent does so in info["probs"]), '
            "or play it in the arena."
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
