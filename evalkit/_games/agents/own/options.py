"""What a user may say about an agent."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

from evalkit._errors import InputError, choices
from evalkit._games.rules.single import Tensor

Outputs = Literal["probabilities", "logits", "values"]

_CHOICES = {
    "tensor": ("observation", "information_state"),
    "outputs": ("probabilities", "logits", "values"),
}


@dataclass(frozen=True)
class Agent:
    """Your own agent, with what evalkit cannot find out about it. It goes wherever an agent does.

    Parameters
    ----------
    agent
        A function, a torch module, an OpenSpiel bot or any other agent that `arena` takes.
    tensor : {"observation", "information_state"}, optional
        What it is shown. By default, an OpenSpiel game shows the information state if it has one,
        and any other game its observation.
    outputs : {"probabilities", "logits", "values"}, optional
        What its numbers for the actions are. The softmax of logits is played, and the best of
        values. Probabilities and their logarithms are recognised without this.
    stateless : bool
        It keeps nothing from one decision to the next, not even a random generator of its own. Its
        games may then be interleaved, and shared among processes.
    batched : bool
        It is a stateless function of a batch of observations and a batch of masks.

    Examples
    --------
    >>> def flat(observation, legal):
    ...     return 0.0 * legal
    >>> round(evalkit.exploitability("leduc", evalkit.Agent(flat, outputs="logits")), 4)
    1.4716
    """

    agent: Any
    _: KW_ONLY
    tensor: Tensor = None
    outputs: Outputs | None = None
    stateless: bool = False
    batched: bool = False

    def __post_init__(self) -> None:
        for name, valid in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *valid):
                raise InputError(f'{name} cannot be "{value}". {choices(value, valid, "choices")}')
        for name in ("stateless", "batched"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {value!r}.")


OPTIONS = tuple(field.name for field in fields(Agent))[1:]
