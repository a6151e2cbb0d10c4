"""The field types and the base model that the plan's tables share."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from evalkit._settings import Settings

Text = str | Annotated[dict[Literal["en", "zh"], str], Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Step = Annotated[int, Field(ge=0, lt=2**62)]


class Growing(Settings):
    """A table that has gained keys since a release.

    The keys in `later` are left out of the stored JSON while they are None, so that a plan which
    does not use them keeps its digest.
    """

    later: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _without_unset(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {k: v for k, v in dump(self).items() if v is not None or k not in self.later}
