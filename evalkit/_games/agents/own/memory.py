"""All that a user's agent holds: its attributes, and the variables that its code can reach.

Pickle walks the attributes. It only names a function, a class or a module, so the user's own are
opened up here, to find their global variables, closures and class attributes.
"""

import copyreg
import dis
import hashlib
import io
import logging
import pickle
import random
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from evalkit._games.rules.game import Game
from evalkit._libraries import ALWAYS_LIBRARIES, is_in_a_library
from evalkit._user_code import Imports

#: An agent may hold a method of these, such as ``random.choice``.
GLOBAL_GENERATORS = vars(random)["_inst"], vars(np.random.mtrand)["_rand"]
#: What holds nothing that an agent's moves could depend on.
INERT = (
    Game,
    Imports,
    logging.Logger,
    io.TextIOBase,
    type(threading.Lock()),
    type(threading.RLock()),
)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
_CONSTANTS = (int, float, str, bytes, tuple, frozenset, range, Path, type(None))
_CODE = (FunctionType, type, ModuleType, staticmethod, classmethod, property)
#: The flag of a class that was defined in Python.
_HEAP_TYPE = 1 << 9


@dataclass(frozen=True)
class Memory:
    """What an agent holds at one moment. Its digest leaves out its random generators."""

    #: Changes with its code, its weights or anything that it remembers, in any process.
    digest: str
    #: Whether nothing is hidden from the digest, as in a compiled library or behind a connection.
    is_complete: bool
    #: The state of each random generator of its own.
    generators: frozenset[bytes]
    #: The variables of its code that can change: their owners, by each owner's id and the name.
    variables: Mapping[tuple[int, str], object]
    #: By name, its numbers and the lengths of its containers.
    counts: tuple[tuple[str, float], ...]

    def changed_in(self, later: "Memory") -> str | None:
        """Return the name of a number or a container that differs in `later`, if there is one."""
        return next((name for name, _ in sorted(set(later.counts) - set(self.counts))), None)


def memory_of(agent: Any) -> Memory:
    reader = _Reader()
    try:
        reader.dump(agent)
    except Exception:  # Such as a tree that is too deep for pickle.
        reader.is_complete = False
    return Memory(
        reader.hash.hexdigest(),
        reader.is_complete,
        frozenset(reader.generators),
        reader.variables,
        tuple(reader.counts),
    )


class _Reader(pickle.Pickler):
    """Pickles into a hash. Nothing is read back, so an object is just a name and a state."""

    def __init__(self) -> None:
        self.hash, self.is_complete = hashlib.sha256(), True
        self.generators: set[bytes] = set()
        self.variables: dict[tuple[int, str], object] = {}
        self.counts: list[tuple[str, float]] = []
        super().__init__(SimpleNamespace(write=self.hash.update), protocol=4)

    def reducer_override(self, value: Any) -> Any:
        if value is str:
            return NotImplemented
        try:
            return str, (type(value).__name__,), self._state(value)
        except Exception:
            self.is_complete = False
            return str, (type(value).__name__,), (type(value), getattr(value, "__dict__", None))

    def _state(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if isinstance(value, (*INERT, random.SystemRandom)) or id(value) in map(
            id, GLOBAL_GENERATORS
        ):
            return None
        if isinstance(value, _GENERATORS):
            self.generators.add(pickle.dumps(reduction(value)[1:]))
            return None
        if torch and isinstance(value, torch.Generator):
            self.generators.add(value.get_state().numpy().tobytes())
            return None
        if torch and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().contiguous().view(-1)
            return tuple(value.shape), flat.view(torch.uint8).numpy().tobytes()
        if torch and isinstance(value, torch.jit.ScriptModule):
            return value.state_dict()
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, [*map(_constant, value.co_consts)]
        if isinstance(value, type | ModuleType):
            parts = attributes(value) if is_users(value) else {}
            # Any function may assign to a module's attribute.
            self._note(value, parts, tuple(parts) if isinstance(value, ModuleType) else ())
            return value.__name__, getattr(value, "__bases__", None), parts
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, MappingProxyType):
            return dict(value)
        own = getattr(value, "__dict__", {})
        if "__wrapped__" in own and not is_users(type(value)):  # A cached or compiled function.
            return own["__wrapped__"]
        self._count(own)
        if isinstance(reduced := reduction(value), str):
            return reduced
        return *reduced[:3], *(list(items or ()) for items in reduced[3:5])

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        rebound = _names(code, "STORE_DEREF")
        enclosed: dict[str, Any] = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                enclosed |= self._note(cell, {name: cell.cell_contents}, rebound)
        if not is_users(function):
            return function.__qualname__, enclosed
        siblings = [one for one in function.__globals__.values() if isinstance(one, FunctionType)]
        assigned = tuple(
            name for one in (function, *siblings) for name in _names(one.__code__, "STORE_GLOBAL")
        )
        defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
        return (
            code,
            enclosed,
            self._note(function.__globals__, globals_of(function), assigned),
            self._note(function, {f"default {key}": value for key, value in defaults.items()}),
            self._note(function, vars(function), tuple(vars(function))),
        )

    def _note(
        self, owner: Any, values: Mapping[str, Any], rebound: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """Record the variables among `values`, and return them all."""
        self._count(values)
        self.variables |= {
            (id(vars(owner) if isinstance(owner, ModuleType) else owner), name): owner
            for name, value in values.items()
            if not (_is_special(name) or isinstance(value, _CODE + INERT))
            and (name in rebound or not isinstance(value, _CONSTANTS))
        }
        return dict(values)

    def _count(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, int | float | np.number):
                self.counts.append((name, float(value)))
            elif isinstance(value, list | dict | set):
                self.counts.append((name, len(value)))


def reduction(value: Any) -> Any:
    """Return what pickle would save of an object."""
    reducer = copyreg.dispatch_table.get(type(value))
    return reducer(value) if reducer else value.__reduce_ex__(4)


def is_users(code: FunctionType | type | ModuleType) -> bool:
    """Whether a function, a class or a module is the user's own, and not a library's."""
    if isinstance(code, type):
        # A player's own modules are in `sys.modules` only while their code runs.
        module = sys.modules.get(code.__module__)
        return bool(code.__flags__ & _HEAP_TYPE) and (module is None or is_users(module))
    names = code.__globals__ if isinstance(code, FunctionType) else vars(code)
    name, file = str(names.get("__name__")), names.get("__file__")
    is_library = (
        name.partition(".")[0] in ALWAYS_LIBRARIES or not file or is_in_a_library(str(file))
    )
    return name == "__main__" or not is_library


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("evalkit", "evalkit_trainers")


def attributes(owner: type | ModuleType) -> dict[str, Any]:
    """Return what the user's code has put in a class or a module."""
    return {
        name: value
        for name, value in vars(owner).items()
        if isinstance(value, _CODE) or not _is_special(name)
    }


def globals_of(function: FunctionType) -> dict[str, Any]:
    """Return the global variables that a function reads or writes."""
    names = _names(function.__code__, "LOAD_GLOBAL", "STORE_GLOBAL")
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def _is_special(name: str) -> bool:
    return name.startswith(("__", "_abc_"))


@cache
def _names(code: CodeType, *operations: str) -> tuple[str, ...]:
    """Return the names to which the code, or any code inside it, applies these operations."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    inner = (_names(part, *operations) for part in code.co_consts if isinstance(part, CodeType))
    return tuple(sorted(names.union(*inner)))


def _constant(value: Any) -> Any:
    """Return a constant of the code in a form that is the same in every process."""
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
