"""Copies of a user's agent that share no memory with it, not even in a global variable."""

import abc
import copy
import inspect
import io
import pickle
from contextlib import suppress
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from evalkit._games.agents.own.memory import (
    GLOBAL_GENERATORS,
    INERT,
    attributes,
    globals_of,
    is_users,
    memory_of,
    reduction,
)
from evalkit._games.agents.policy import Policy
from evalkit._games.rules.game import Game

#: What a class must have when it is made, if it is generic or a dataclass.
_CLASS_PARTS = "__module__", "__orig_bases__", "__dataclass_fields__", "__dataclass_params__"


def copy_of(policy: Policy, game: Game) -> Policy | None:
    """Return a copy of a player, or None if its kind cannot be copied."""
    try:
        shared = [game, getattr(policy, "game", game), *GLOBAL_GENERATORS]
        return with_own_variables(copy.deepcopy(policy, {id(part): part for part in shared}))
    except Exception:  # Such as an object of a C++ library, or one that holds a connection.
        return None


def with_own_variables(agent: Policy) -> Policy:
    """Copy an agent together with the user's code that it reaches, if that code has variables.

    A library's object that cannot be copied, such as a session of a network's runtime, is shared.
    """
    if not memory_of(agent).variables:
        return agent
    writer = _Pickler(file := io.BytesIO())
    writer.dump(agent)
    file.seek(0)
    return _Unpickler(file, writer.kept).load()


class _Pickler(pickle.Pickler):
    """Pickles the user's code by value. What is not to be copied is set aside in `kept`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.kept: dict[int, Any] = {}
        #: By the id of a module's global variables: a stand-in, which becomes their copy.
        self._namespaces: dict[int, _Namespace] = {}

    def persistent_id(self, value: Any) -> int | None:
        if id(value) not in self.kept:
            if _is_shared(value):
                self.kept[id(value)] = value
            elif hasattr(type(value), "__deepcopy__") and not is_users(type(value)):
                self.kept[id(value)] = copy.deepcopy(value)
                self.kept[-id(value)] = value  # Its id must not be used again.
            elif _is_opaque(value):
                self.kept[id(value)] = value
            else:
                return None
        return id(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _Namespace):
            self.kept[id(value.variables)] = value.variables
            return dict, (value.variables,)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CellType):
            contents = {}
            with suppress(ValueError):  # The variable has no value yet.
                contents["cell_contents"] = value.cell_contents
            return CellType, (), contents, None, None, _set_attributes
        if isinstance(value, type):
            special = {name: vars(value)[name] for name in _CLASS_PARTS if name in vars(value)}
            self.kept[id(special)] = special
            made = value.__name__, value.__bases__, special
            return type(value), made, attributes(value), None, None, _set_attributes
        if isinstance(value, ModuleType):
            return _Module, (self._namespace(vars(value)),), attributes(value)
        if isinstance(value, MethodType):
            return MethodType, (value.__func__, value.__self__)
        if isinstance(value, staticmethod | classmethod):
            return type(value), (value.__func__,)
        if isinstance(value, property):
            return type(value), (value.fget, value.fset, value.fdel)
        return NotImplemented

    def _function(self, function: FunctionType) -> Any:
        names: Any = function.__globals__
        if is_users(function):
            names, variables = self._namespace(names), globals_of(function)
        else:
            self.kept[id(names)], variables = names, {}
        self.kept[id(function.__code__)] = function.__code__
        own = {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}
        made = function.__code__, names, function.__name__, None, function.__closure__
        return FunctionType, made, (variables, own | vars(function)), None, None, _fill_function

    def _namespace(self, variables: dict[str, Any]) -> "_Namespace":
        return self._namespaces.setdefault(id(variables), _Namespace(variables))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, kept: dict[int, Any]) -> None:
        super().__init__(file)
        self._kept = kept

    def persistent_load(self, key: int) -> Any:
        return self._kept[key]


class _Namespace:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables


class _Module:
    """A copy of a module, whose attributes are the global variables of its functions' copies."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.__dict__ = variables


def _is_shared(value: Any) -> bool:
    """Whether a copy uses this very object, as it does a library's code."""
    if isinstance(value, FunctionType):
        # A library's decorator may enclose a function of the user's.
        inner = inspect.unwrap(value)
        return not (is_users(value) or (isinstance(inner, FunctionType) and is_users(inner)))
    if isinstance(value, type):
        is_plain = type(value) in (type, abc.ABCMeta) and "__slots__" not in vars(value)
        return not (is_plain and is_users(value))
    if isinstance(value, ModuleType):
        return not is_users(value)
    return isinstance(value, INERT) or any(value is one for one in GLOBAL_GENERATORS)


def _is_opaque(value: Any) -> bool:
    # These are copied here or by pickle itself. A generator is a memory, and must not be shared.
    if type(value).__module__ == "builtins" or isinstance(value, type):
        return False
    try:
        return isinstance(reduction(value), str)
    except Exception:
        return True


def _set_attributes(target: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        setattr(target, name, value)


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    function.__globals__.update(state[0])
    _set_attributes(function, state[1])
