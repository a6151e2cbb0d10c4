"""A player packed so that any worker can build it."""

import hashlib
import inspect
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._games.agents.foreign import as_policy
from evalkit._games.agents.own.batched import BatchedAgent
from evalkit._games.agents.own.copies import copy_of
from evalkit._games.agents.own.files_read import Stamps, files_read
from evalkit._games.agents.own.memory import Memory, memory_of
from evalkit._games.agents.own.sequential import FunctionAgent, SequentialAgent
from evalkit._games.agents.players import is_code, loaded, make_player, policy_path, resolve_player
from evalkit._games.agents.policy import Policy, is_threadsafe
from evalkit._games.agents.spec import LivePlayer, PlayerSpec
from evalkit._games.agents.tabular.best_response import BestResponse
from evalkit._games.agents.tabular.table import TablePolicy, tree_or_none
from evalkit._games.agents.tabular.tabulate import tabulate
from evalkit._games.arena.play.faults import FaultRule, call_with_timeout
from evalkit._games.arena.play.twins import agent_in
from evalkit._games.global_generators import global_seed
from evalkit._games.rules.game import Game
from evalkit._games.rules.sequence_form import Floats
from evalkit._store.files import content_digest, file_digest

_TABULATING_SECONDS = 30
#: A larger tree takes too long to grow for the sake of exact values alone.
_MOST_NODES = 1_000_000
#: In a short round robin, so does a tree with more nodes than this for each game of a pairing.
_NODES_A_GAME, _SMALL_TREE = 50, 50_000
#: The most information sets about which a player is asked one at a time.
_MOST_ASKED_SINGLY = 50_000


@dataclass(frozen=True, kw_only=True)
class Entrant:
    """A player in a form that can be sent to a worker, which builds the policy from it."""

    player: PlayerSpec | LivePlayer
    root: Path
    #: What the log's header records about the player.
    identity: dict[str, Any]
    #: A fingerprint that changes with the player's own code. It is None for a live object, which
    #: cannot be recognised again.
    stamp: str | None = ""
    #: The digest of all that the user's agent holds once it is built, such as its weights. It is
    #: None if some of that is hidden, or if it has a random stream, which must not restart.
    memory: str | None = None
    #: The files that it has read so far.
    files: Stamps = field(default_factory=dict)
    #: A policy file's bytes.
    content: bytes | None = None
    #: `TablePolicy.tables`, where its probabilities are known.
    tables: Floats | None = None
    #: Whether it is played from `tables`. Code that chooses actions never is, so its faults show.
    tabulated: bool = False
    slow: bool = False
    learns: bool = False
    sees_hidden: bool = False
    one_at_a_time: bool = False
    threadsafe: bool = False
    #: Whether it is the user's own code, and may keep a memory or a random generator between games.
    #: It is then built once, and plays all its games in order in one process.
    keeps_state: bool = False
    #: Whether an earlier entrant is the very same object, so that this one plays as a copy.
    is_twin: bool = False
    #: How many earlier entrants would draw the same random numbers as this one.
    alike: int = 0

    @property
    def name(self) -> str:
        return self.player.name

    @property
    def is_users(self) -> bool:
        """Whether it is the user's own code, which may load files that `stamp` does not cover."""
        return self.stamp != ""

    def table(self, game: Game) -> Floats | None:
        return None if self.tables is None else TablePolicy(game, self.tables).table

    def build(self, game: Game) -> Policy:
        if self.tabulated and self.tables is not None:
            return TablePolicy(game, self.tables)
        with nullcontext() if self.threadsafe else global_seed():
            if isinstance(self.player, LivePlayer):
                return as_policy(self.player.agent, game, self.name, {})
            if self.content is None:
                return make_player(self.player, game, self.root)
            with tempfile.TemporaryDirectory() as folder:
                (Path(folder) / "policy.safetensors").write_bytes(self.content)
                spec = replace(self.player, source="policy.safetensors")
                return make_player(spec, game, Path(folder))


def identify(
    player: PlayerSpec | LivePlayer, game: Game, root: Path
) -> tuple[Policy, dict[str, Any], str | None, bytes | None]:
    """Build a player, and return it with the `identity`, `stamp` and `content` for its
    `Entrant`."""
    with global_seed():
        if isinstance(player, LivePlayer):
            policy = as_policy(player.agent, game, player.name, {})
            return policy, {"source": f"<{type(player.agent).__name__}>"}, None, None
        player, version = resolve_player(player, game)
        policy = make_player(player, game, root)
        identity = {"source": player.source, "settings": player.settings, "version": version}
        if version is not None:
            return policy, identity, "", None
        if is_code(player.source):
            return policy, identity, _code_stamp(player, root), None
    # Its folder is left out, so that a moved workspace writes the same log.
    content = policy_path(player, root).read_bytes()
    return policy, {"source": "<file>", "sha256": hashlib.sha256(content).hexdigest()}, "", content


def make_entrants(
    players: Sequence[PlayerSpec | LivePlayer],
    game: Game,
    root: Path,
    rule: FaultRule,
    games: int = 0,
) -> list[Entrant]:
    """Return each player's `Entrant`, for a round robin of `games` a pairing.

    Each is built once here, so that one that cannot play is refused before any game.
    """
    most = min(max(_NODES_A_GAME * games, _SMALL_TREE), _MOST_NODES)
    entrants: list[Entrant] = []
    agents: list[object] = []
    streams: list[frozenset[bytes]] = []
    in_script: list[tuple[str, Policy, str]] = []
    for player in players:
        entrant, policy, memory = _entrant(player, game, root, rule, most)
        _check_unchanged(in_script, player.name)
        if entrant.identity["source"].startswith("__main__:"):
            in_script.append((player.name, policy, memory_of(policy).digest))
        agent = agent_in(policy) if entrant.keeps_state else None
        generators = memory.generators if memory and entrant.keeps_state else frozenset()
        is_same = [other is agent is not None for other in agents]
        alike = sum(same or bool(generators & s) for same, s in zip(is_same, streams, strict=True))
        entrants.append(replace(entrant, is_twin=any(is_same), alike=alike))
        agents.append(agent)
        streams.append(generators)
    return entrants


def _check_unchanged(in_script: Iterable[tuple[str, Policy, str]], later: str) -> None:
    """Refuse players of the running script, which cannot be imported again, that share a model."""
    for name, policy, digest in in_script:
        if memory_of(policy).digest != digest:
            raise InputError(
                f'Building "{later}" changed "{name}", as they share the variables of __main__. '
                "Move their code to a module, which is imported separately for each player."
            )


def _entrant(
    player: PlayerSpec | LivePlayer, game: Game, root: Path, rule: FaultRule, most: int
) -> tuple[Entrant, Policy, Memory | None]:
    is_named_code = isinstance(player, PlayerSpec) and is_code(player.source)
    with files_read() as files:
        policy, identity, stamp, content = identify(player, game, root)
        memory = memory_of(policy) if is_named_code else None
        ours = stamp == "" or type(policy) in (TablePolicy, BestResponse)
        is_shown_everything = isinstance(policy, SequentialAgent) and policy.is_shown_everything
        tables = None
        # Under a time limit the user's code might hang here, where no rule applies.
        if ours or (rule.move_seconds is None and not is_shown_everything):
            with global_seed():
                asked: Policy | None = policy
                if policy.whole_games and tree_or_none(game, most):
                    # The questions must leave nothing in the memory of the agent that will play.
                    is_spare = is_named_code or not isinstance(policy, FunctionAgent)
                    asked = copy_of(policy, game) or (policy if is_spare else None)
                tables = known_tables(game, asked, most) if asked else None
    is_tabulated = tables is not None and (ours or isinstance(policy, BatchedAgent))
    keeps_state = not (ours or is_tabulated or policy.stateless)
    # A learner starts anew against each opponent, so its stream restarts there in any case.
    has_stream = memory and memory.generators and keeps_state and not policy.learns
    entrant = Entrant(
        player=player,
        root=root.resolve(),
        identity={"name": player.name, **identity},
        stamp=stamp,
        memory=memory.digest if memory and memory.is_complete and not has_stream else None,
        files=files if is_named_code else {},
        content=content if tables is None else None,
        tables=tables,
        tabulated=is_tabulated,
        slow=policy.slow,
        learns=policy.learns,
        sees_hidden=policy.sees_hidden or is_shown_everything,
        one_at_a_time=policy.one_at_a_time,
        threadsafe=is_threadsafe(game, policy),
        keeps_state=keeps_state,
    )
    if is_tabulated and is_named_code and tables is not None:
        entrant = replace(entrant, memory=content_digest(tables.tobytes()))
    return entrant, policy, memory


def _code_stamp(player: PlayerSpec, root: Path) -> str:
    with loaded(player, root) as (found, _):
        module = inspect.getmodule(found) or inspect.getmodule(type(found))
    file = getattr(module, "__file__", None)
    return file_digest(Path(file)) if file else player.source


def known_tables(game: Game, policy: Policy, most: int = _MOST_NODES) -> Floats | None:
    """Return a player's `TablePolicy.tables` if they are cheap to compute, and otherwise None."""
    if isinstance(policy, TablePolicy):
        return policy.tables
    has_memory = policy.has_unknown_memory or policy.recurrent
    if policy.slow or policy.learns or has_memory or not (small := tree_or_none(game, most)):
        return None
    if policy.one_at_a_time and small.tree.n_infosets > _MOST_ASKED_SINGLY:
        return None
    try:
        return call_with_timeout(_TABULATING_SECONDS, lambda: tabulate(game, policy).tables)
    except (Exception, SystemExit):
        # It samples without saying how, is too slow to ask, or has faults that play will record.
        return None


def as_played(game: Game, entrants: Iterable[Entrant]) -> Game:
    """Return the game's faster tree form if it is small or an entrant has a table in it."""
    if any(entrant.tables is not None for entrant in entrants):
        return game.as_tree()
    return tree_or_none(game, _SMALL_TREE) or game
