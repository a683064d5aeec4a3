"""The settings of a scoring job and of a promotion."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from hopper_spark.settings.base import Settings
from hopper_spark.settings.data import Source, to_list

Fraction = Annotated[float, Field(ge=0, le=1)]


class ScoreSettings(Settings):
    """The options of `hopper score` and `hopper_spark.score`, whose docstring describes them."""

    keep: Annotated[tuple[str, ...], BeforeValidator(to_list)] = ()
    top: PositiveInt | None = None
    min_confidence: Fraction | None = None
    partition_by: str | None = None
    overwrite: bool = False
    incremental: bool = False
    rescore: bool = False
    min_age: NonNegativeFloat = 0
    min_rows: NonNegativeInt = 0
    max_drift: Fraction | None = None
    wait: NonNegativeFloat | None = None

    @property
    def is_additive(self) -> bool:
        """Whether the job keeps rows that the output directory already holds."""
        return self.incremental or self.rescore

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.overwrite and self.is_additive:
            raise ValueError(
                "`overwrite=True` cannot be combined with `incremental=True` or `rescore=True`"
            )
        if self.min_age and not self.incremental:
            raise ValueError(
                f"`min_age` ({self.min_age:g}) defers files to a later run, "
                "so it needs `incremental`"
            )
        return self


class PromotionGate(Settings):
    """The condition for a promotion.

    On the labelled rows of `source`, the new model's `metric` must be at most `tolerance` below
    that of the current model.
    """

    source: Source
    metric: Literal["macro_f1", "micro_f1", "accuracy"] = "macro_f1"
    tolerance: Fraction = 0
