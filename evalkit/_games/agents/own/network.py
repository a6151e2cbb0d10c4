"""Torch modules as players. Nothing here imports torch, which a module's author has loaded."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.agents.own.batched import BatchedAgent, ignores_the_batch, is_close, trial_batch
from evalkit._games.agents.own.numbers import as_probabilities
from evalkit._games.agents.own.options import Agent
from evalkit._games.agents.own.sequential import Choice, SequentialAgent, reset
from evalkit._games.agents.policy import Policy
from evalkit._games.global_generators import global_seed
from evalkit._games.rules.game import Game
from evalkit._games.rules.single import SingleGame

# What people call the parameters of `forward` that follow the observation.
_MASK = re.compile(r"mask|legal|valid|avail")
_INVERTED = re.compile(r"illegal|invalid")
_MEMORY = re.compile(r"^(h|h0|h_0|hx|hxs|hc)$|hid|state|memory|carry")


def is_network(given: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.nn.Module)


def network_policy(game: Game, options: Agent) -> Policy:
    """Return a module as a policy, which gets batches only if its answers do not depend on them."""
    observations, legal = trial_batch(game, options.tensor)
    with global_seed():
        network = _Network(options.agent, observations[:1], legal[:1])
        agent = NetworkAgent(game, options, network)
        if network.memory_parameter:
            return agent
        agent.new_game()
        if ignores_the_batch(network, observations, legal):
            is_safe = options.stateless or options.batched or not hasattr(options.agent, "reset")
            return BatchedAgent(network, options) if is_safe else agent
        agent.reads_history = network.reads_a_sequence(observations, legal)
    return agent


class NetworkAgent(SequentialAgent):
    """A module that has a memory, or may have one."""

    #: Whether it is given all its observations of the game so far, as a sequence.
    reads_history = False

    def __init__(self, game: Game, options: Agent, network: "_Network") -> None:
        super().__init__(game, options)
        self._network = network
        self.stateless, self.whole_games = False, True
        self._history: list[tuple[NDArray[np.float32], NDArray[np.bool_]]] = []

    def new_game(self) -> None:
        self._history, self._network.memory = [], None
        super().new_game()

    def answer(self, turn: SingleGame) -> Choice:
        earlier = self._history if self.reads_history else []
        self._history = [*earlier, (turn.observation(self.options.tensor), turn.mask())]
        observations, legal = map(np.array, zip(*self._history, strict=True))
        said = self._network(observations, legal)[-1:]
        if said.ndim == 1:
            return int(said[0])
        return as_probabilities(said, legal[-1:], self.options.outputs)[0]


class _Network:
    """A module as a function of NumPy arrays. It is called in the first form that it accepts."""

    def __init__(
        self, module: Any, observations: NDArray[np.float32], legal: NDArray[np.bool_]
    ) -> None:
        self._module = module
        layers = sys.modules["torch"].nn
        self._is_recurrent = any(
            isinstance(part, layers.RNNBase | layers.RNNCellBase) for part in module.modules()
        )
        self._mask_parameter, self.memory_parameter = self._parameters()
        #: What the module returned as its hidden state, which its next call is given.
        self.memory: Any = None
        errors = []
        reset(module)
        for self._is_flat, self._is_mask_float in product((False, True), repeat=2):
            try:
                self(observations, legal)
            except Exception as error:
                errors.append(error)
                reset(module)
            else:
                self.memory = None
                return
        raise InputError(
            f"The module must turn observations of shape {observations.shape} into one tensor of "
            f"shape {legal.shape}, but: {errors[0]}. If it reads another encoding, choose that "
            "with the option tensor. If it takes other arguments, call it from a function "
            "(observation, legal)."
        ) from errors[0]

    def _parameters(self) -> tuple[inspect.Parameter | None, inspect.Parameter | None]:
        """Return the parameters of `forward` for the mask and for the hidden state, if any."""
        mask = memory = None
        forward = self._module.forward
        if hasattr(forward, "schema"):  # TorchScript keeps no Python signature.
            kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
            parameters = [
                inspect.Parameter(a.name, kind, default=None if a.has_default_value() else empty)
                for a in forward.schema.arguments[1:]
            ]
        else:
            parameters = list(inspect.signature(forward).parameters.values())
        for parameter in parameters[1:]:
            name = parameter.name.lower()
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if _MASK.search(name):
                mask = mask or parameter
            elif _MEMORY.search(name) or (self._is_recurrent and parameter.default is None):
                memory = memory or parameter
            elif parameter.default is parameter.empty and not self._is_recurrent:
                mask = mask or parameter
        return mask, memory

    def __call__(self, observations: NDArray[np.float32], legal: NDArray[np.bool_]) -> NDArray[Any]:
        torch = sys.modules["torch"]
        inputs = torch.tensor(observations)
        inputs = inputs.to(next(self._module.parameters(), inputs))
        others = {}
        if parameter := self._mask_parameter:
            mask = torch.tensor(~legal if _INVERTED.search(parameter.name) else legal)
            others[parameter.name] = mask.to(inputs if self._is_mask_float else inputs.device)
        if parameter := self.memory_parameter:
            has_default = self.memory is None and parameter.default is not parameter.empty
            others |= {} if has_default else {parameter.name: self.memory}
        with torch.no_grad(), _evaluating(self._module):
            output = self._module(inputs.flatten(1) if self._is_flat else inputs, **others)
        if isinstance(output, Mapping):
            output = tuple(output.values())
        parts = output if isinstance(output, tuple | list) else (output,)
        if self.memory_parameter and len(parts) > 1:
            *parts, self.memory = parts
        return _policy_among([getattr(part, "probs", part) for part in parts], legal.shape)

    def reads_a_sequence(self, observations: NDArray[np.float32], legal: NDArray[np.bool_]) -> bool:
        """Whether a recurrent layer takes the rows as time: each answer then depends on the rows
        before it, and on nothing else."""
        first = observations[:1], legal[:1]
        if not self._is_recurrent or not np.array_equal(self(*first), self(*first)):
            return False
        half = len(legal) // 2
        try:
            whole, start = self(observations, legal), self(observations[:half], legal[:half])
        except Exception:  # It takes one observation at a time.
            return False
        return is_close(whole[:half], start)


def _policy_among(parts: list[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Return the first output that has a number for each action, or else the chosen actions."""
    tensors = [part.cpu() for part in parts if sys.modules["torch"].is_tensor(part)]
    for tensor in tensors:
        if tensor.is_floating_point() and tensor.numel() == np.prod(shape):
            return tensor.double().numpy().reshape(shape)
    for tensor in tensors:
        if not tensor.is_floating_point() and tensor.numel() == shape[0]:
            return tensor.numpy().reshape(-1)
    raise ValueError(f"it returns the shapes {[tuple(tensor.shape) for tensor in tensors]}")


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Keep BatchNorm and dropout from training, and then give each part back its mode."""
    training = [part for part in module.modules() if part.training]
    if training:
        module.eval()
    try:
        yield
    finally:
        for part in training:
            part.training = True
