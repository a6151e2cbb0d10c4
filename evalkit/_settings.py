"""The base of everything that a plan can set."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Strict, frozen settings: an unknown key, a wrong type or a NaN is an error.

    Use only what TOML and JSON can hold (lists, not tuples): the lock stores the values as JSON.
    """

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)
