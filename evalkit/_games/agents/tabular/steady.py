"""The check that an agent's answers will not change, however long it is asked or played."""

from collections.abc import Callable
from typing import Any

from evalkit._errors import InputError
from evalkit._games.agents.own.batched import BatchedAgent, is_close
from evalkit._games.agents.own.memory import is_ours, memory_of
from evalkit._games.agents.own.sequential import SequentialAgent
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.tabular.table import TablePolicy


def steady_table(agent: Any, ask: Callable[[], TablePolicy]) -> TablePolicy:
    """Return the table that a round of questions gives, if the agent would always give it.

    It would if a round leaves it as it was. The first round may change it, as by filling a cache.
    """
    if isinstance(agent, SequentialAgent | BatchedAgent):
        held, is_trusted = agent.options.agent, agent.options.stateless
    else:
        held = agent
        is_trusted = isinstance(agent, Policy) and (
            agent.stateless or is_ours(type(agent).__module__)
        )
    if is_trusted:
        return ask()
    fresh, table, before = memory_of(held), ask(), memory_of(held)
    if fresh.digest == before.digest:
        return table
    again, after = ask(), memory_of(held)
    if before.digest == after.digest and is_close(table.tables, again.tables):
        return table
    name = before.changed_in(after)
    raise InputError(
        f"The agent's {f'variable {name}' if name else 'state'} keeps changing from game to game, "
        "so its play may change later, and it has no exact value. Hold that fixed, or clear it in "
        "reset(). If nothing that it keeps affects its moves, give it the option stateless=true."
    )
