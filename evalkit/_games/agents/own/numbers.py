"""From an agent's number for each action to the probabilities that it plays by."""

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.agents.own.options import Outputs
from evalkit._games.rules.sequence_form import Floats

#: How far from 1 probabilities may sum: single precision, with room to spare.
TOLERANCE = 1e-5


class NotFinite(InputError):
    """An agent gives a NaN or an infinity, as one whose training diverged does."""


def as_probabilities(numbers: Floats, legal: NDArray[np.bool_], outputs: Outputs | None) -> Floats:
    """Convert decisions × actions of `outputs` to probabilities of the legal actions alone."""
    if numbers.shape != legal.shape:
        raise InputError(
            f"For {len(legal)} observations the agent gave the shape {numbers.shape}. It must "
            f"give {legal.shape}: a number for each action."
        )
    if not numbers.max() < np.inf:
        row = numbers[~(numbers.max(axis=1) < np.inf)][0]
        raise NotFinite(f"The agent gives {row}, which holds a NaN or an infinity.")
    outputs = outputs or _recognise(numbers)
    if outputs == "probabilities":
        if numbers.min() < 0 or not _sum_to_one(numbers):
            raise InputError("The agent's probabilities must not be negative, and must sum to 1.")
        weights = numbers * legal
    else:
        masked = np.where(legal, numbers.clip(np.finfo(float).min), -np.inf)
        if outputs == "values":
            return (np.arange(legal.shape[1]) == masked.argmax(axis=1)[:, None]).astype(np.float64)
        weights = np.exp(masked - masked.max(axis=1, keepdims=True))
    weights = np.where(weights.any(axis=1, keepdims=True), weights, legal)
    return weights / weights.sum(axis=1, keepdims=True)


def _recognise(numbers: Floats) -> Outputs:
    if _sum_to_one(numbers):
        return "probabilities"
    if _sum_to_one(np.exp(numbers.clip(max=1))):
        return "logits"
    raise InputError(
        "The agent's numbers are neither probabilities nor their logarithms. Say what they are: "
        'outputs="logits" to play their softmax, or outputs="values" to play the best. Write '
        'that in evalkit.Agent(agent, outputs="logits"), or as MODULE:NAME(outputs=logits).'
    )


def _sum_to_one(numbers: Floats) -> bool:
    return bool(abs(numbers.sum(axis=1) - 1).max() <= TOLERANCE)


def sample(probabilities: Floats, draws: Floats) -> NDArray[np.intp]:
    """Choose an action in each row by its draw from [0, 1)."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative > draws[:, None] * cumulative[:, -1:]).argmax(axis=1)
