"""Players by name: built in, the user's own code, or a policy file."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit._errors import InputError, choices
from evalkit._games.agents.policy import BuiltInPlayer, Policy
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import as_game
from evalkit._registry import Registry, import_object
from evalkit._text import message
from evalkit._user_code import Imports, call_from, import_file, importing_from, imports_of

PLAYERS: Registry[type[BuiltInPlayer]] = Registry(
    "player",
    "players",
    {
        # A key such as "gin-rummy/expert" is a player of that game only.
        "random": "evalkit._games.agents.simple:Random",
        "greedy": "evalkit._games.agents.simple:Greedy",
        "always-call": "evalkit._games.agents.simple:AlwaysCall",
        "always-raise": "evalkit._games.agents.simple:AlwaysRaise",
        "cfr": "evalkit._games.agents.tabular.solved:Solved",
        "gin-rummy/expert": "evalkit._games.agents.gin_expert:GinExpert",
        "cribbage/expert": "evalkit._games.agents.cribbage.fixed:Expert",
        "cribbage/greedy": "evalkit._games.agents.cribbage.fixed:GreedyCribbage",
        "cribbage-throw/expert": "evalkit._games.agents.cribbage.fixed:Expert",
        "cribbage-pegging/expert": "evalkit._games.agents.cribbage.fixed:Expert",
        "cribbage-pegging/greedy": "evalkit._games.agents.cribbage.fixed:GreedyCribbage",
        "ismcts": "evalkit._games.agents.search.players:Ismcts",
        "ismcts-oracle": "evalkit._games.agents.search.players:IsmctsOracle",
        "search": "evalkit._games.agents.boards:AlphaBeta",
        "simulated-learner": "evalkit._games.agents.boards:SimulatedLearner",
        "person": "evalkit._games.moves.person.player:Person",
        "language-model": "evalkit._games.agents.language.player:LanguageModel",
    },
)

#: The caution that accompanies every result against the player "random".
RANDOM_CAUTION = message("arena.random_caution")

_CODE = re.compile(r"(.+\.py|[\w.]+):[\w.]+")
_NAMED = re.compile(r"(?P<name>[^=()]+)=(?P<rest>.+)", re.DOTALL)
_CALLED = re.compile(r"(?P<source>[^\s()]+)\((?P<settings>.*)\)", re.DOTALL)
_WORDS = {"true": True, "false": False}
#: The modules that some player has imported, each with its folder.
_imported: set[tuple[Path, str]] = set()


def parse_player(text: str) -> PlayerSpec:
    """Parse a command line's ``SOURCE``, ``NAME=SOURCE`` or ``NAME=SOURCE(key=value, ...)``."""
    name = source = text.strip()
    if named := _NAMED.fullmatch(source):
        name, source = named["name"].strip(), named["rest"].strip()
    if not (called := _CALLED.fullmatch(source)):
        return PlayerSpec(name, source)
    try:
        call = ast.parse(f"player({called['settings']})", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not all(k.arg for k in call.keywords):
            raise ValueError(source)
        settings = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError):
        raise InputError(
            f'Cannot read the settings in "{text}". Write them like cfr(iterations=100), with '
            "quotes around a path or any other text that is not just letters: load(path='a.json')."
        ) from None
    return PlayerSpec(name, called["source"], settings)


def is_named(text: str) -> bool:
    """Whether a command line's player starts with ``NAME=``."""
    return _NAMED.fullmatch(text.strip()) is not None


def _value(node: ast.expr) -> Any:
    return _WORDS.get(node.id, node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def built_in(source: str, game: Game) -> type[BuiltInPlayer] | None:
    """Return this game's built-in player called `source`, or None if there is none."""
    key = next((key for key in (f"{game.name}/{source}", source) if key in PLAYERS), None)
    return None if key is None or "/" in source else PLAYERS[key]


def player_names(game: Game) -> list[str]:
    """Return the names of the built-in players that are offered for this game."""
    names = dict.fromkeys(key.removeprefix(f"{game.name}/") for key in PLAYERS.names())
    return [name for name in names if "/" not in name]


def is_code(source: str) -> bool:
    """Whether `source` is ``module:function`` or ``path/to/file.py:function``."""
    return _CODE.fullmatch(source) is not None


def resolve_player(spec: PlayerSpec, game: Game) -> tuple[PlayerSpec, int | None]:
    """Return the spec with its defaults filled in, and the player's version if it is built in.

    This runs none of the user's code and opens no file.
    """
    if (player := built_in(spec.source, game)) is not None:
        settings = _settings(player, spec, game).model_dump(mode="json")
        return replace(spec, settings=settings), player.version
    if is_code(spec.source):
        return spec, None
    if not re.search(r"[./\\]", spec.source):
        valid = choices(spec.source, player_names(game), "built-in players")
        raise InputError(
            f'{game.name} has no player "{spec.source}". {valid}'
            " Your own is MODULE:FUNCTION, a policy file, or a checkpoint STUDY/ARM/SEED."
        )
    if spec.settings:
        raise InputError(f"The policy file {spec.source} takes no settings. Leave them out.")
    return spec, None


def _settings(player: type[BuiltInPlayer], spec: PlayerSpec, game: Game) -> Any:
    known = player.settings.model_fields
    if unknown := [key for key in spec.settings if key not in known]:
        raise InputError(
            f'The player "{spec.source}" has no setting "{unknown[0]}". '
            + choices(unknown[0], known, "settings")
        )
    try:
        settings = player.settings.model_validate(spec.settings)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "settings"
        raise InputError(f'The player "{spec.source}", {key}: {first["msg"]}.') from None
    if objection := player.validate(game, settings):
        raise InputError(f'The player "{spec.source}" cannot play {game.name}: {objection}.')
    return settings


def load_player(game: str | Game, name: str, *, root: str | Path = ".") -> Policy:
    """A new player, from a name as the arena takes it. This may run the user's code.

    Parameters
    ----------
    game
        The game, or its name.
    name
        A built-in player such as ``"cfr(iterations=100)"``, the path of a policy file,
        ``module:function`` or ``path/to/file.py:function``.
    root
        The folder that paths and modules are looked for in, such as `Run.root`.

    Returns
    -------
    Policy
        The player.

    Examples
    --------
    >>> round(evalkit.exploitability("leduc", evalkit.load_player("leduc", "always-raise")), 2)
    1.13
    """
    return make_player(parse_player(name), as_game(game), Path(root))


def make_player(spec: PlayerSpec, game: Game, root: Path) -> Policy:
    """Build a new policy, looking for paths and modules in `root`. This may run the user's code."""
    from evalkit._games.agents.foreign import as_policy
    from evalkit._games.agents.own.sequential import SequentialAgent
    from evalkit._games.agents.stored import load_policy

    resolve_player(spec, game)
    if (player := built_in(spec.source, game)) is not None:
        return player(game, _settings(player, spec, game))
    if is_code(spec.source):
        with loaded(spec, root) as (code, imports):
            policy = as_policy(code, game, spec.source, spec.settings)
        if isinstance(policy, SequentialAgent):
            policy.imports = imports
        for name in ("act", "probabilities", "begin", "learn"):
            if getattr(method := getattr(policy, name), "func", None) is not call_from:
                vars(policy)[name] = partial(call_from, imports, method)
        return policy
    return load_policy(policy_path(spec, root), game)


@contextmanager
def loaded(spec: PlayerSpec, root: Path) -> Iterator[tuple[Any, Imports]]:
    """Import a player's function or object, and yield it with the player's own modules.

    Those are active inside the block.
    """
    place = spec.source.rpartition(":")[0]
    is_file = place.endswith(".py")
    folder = ((root / place).parent if is_file else root).resolve()
    imports = imports_of(folder, "" if is_file else place.partition(".")[0], repr(spec))
    with importing_from(imports):
        load = (lambda _: import_file(root / place)) if is_file else import_module
        try:
            found = import_object(spec.source, load)
        except InputError as error:
            if (folder, place) not in _imported or isinstance(error.__cause__, AttributeError):
                raise
            raise InputError(
                f"{error}. It was imported once already, and each player imports your modules "
                "afresh. Make what they do at import, such as registering a name, safe to repeat."
            ) from error
        _imported.add((folder, place))
        yield found, imports


def policy_path(spec: PlayerSpec, root: Path) -> Path:
    """Return the path of a player's policy file, or raise `InputError` if it is missing."""
    if not (path := root / spec.source).is_file():
        raise InputError(
            f'There is no policy file {path} for the player "{spec.name}". A player is a built-in '
            "name, MODULE:FUNCTION, a policy file, or a checkpoint STUDY/ARM/SEED."
        )
    return path
