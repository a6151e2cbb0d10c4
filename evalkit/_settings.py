"""The base of everything that a plan can set."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """The base of a trainer's or a measure's settings: a strict, frozen pydantic model.

    An unknown key, a wrong type or a NaN is an error. Use only what TOML and JSON can hold (lists,
    not tuples), as the lock stores the values as JSON.

    Attributes
    ----------
    model_config : pydantic.ConfigDict
        Those rules. Every other attribute of a subclass is a key that a plan may set.

    Examples
    --------
    >>> class Tuning(evalkit.Settings):
    ...     learning_rate: float = 0.01
    >>> Tuning(learning_rate=0.1)
    Tuning(learning_rate=0.1)
    """

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)
