"""The interface of a scorer, which computes a trained model's class scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.blend import Blend


class Scorer(ABC):
    """Scores text with one family of artifacts. A scorer needs no Spark and no training library.

    A row's scores must depend on that row alone, and never on the rest of its batch.

    Attributes:
        family: The name that bundles store. It is part of the bundle format.
        relative_cost: Approximate scoring time per row, relative to a linear model.
        libraries: The distributions whose versions a bundle of this family records.
        text: The artifact's text settings, for `TextBatch.get_tokens`.
    """

    family: ClassVar[str]
    relative_cost: ClassVar[float] = 10
    libraries: ClassVar[tuple[str, ...]] = ()

    def __init__(self, artifact: ModelArtifact) -> None:
        self.text = artifact.text

    @abstractmethod
    def compute_scores(self, batch: TextBatch) -> Array:
        """Return float32 scores by row and class. A higher score means a likelier class."""

    def get_leaves(self) -> list[Scorer]:
        """Return the scorers within this one, at any depth, that are not ensembles."""
        return [self]


@runtime_checkable
class BlendingScorer(Protocol):
    """A scorer whose scores are `blend` applied to those of its `members`."""

    members: Sequence[Scorer]
    blend: Blend


class TokenWeight(NamedTuple):
    """What one occurrence of a token in a text field contributes to a score."""

    field_index: int
    token: str
    weight: float


@dataclass(frozen=True, kw_only=True)
class TokenAttribution:
    """A score, decomposed into `base` plus the weights of `tokens`."""

    base: float
    tokens: Sequence[TokenWeight]


@runtime_checkable
class TokenAttributor(Protocol):
    """A scorer with exact attributions. For any other, `explain` leaves out a token at a time."""

    def attribute_tokens(self, batch: TextBatch, direction: Array) -> TokenAttribution:
        """Decompose `compute_scores(batch)[0] @ direction`, for a batch of one row."""


@runtime_checkable
class Reconstructor(Protocol):
    """A scorer that supports `Model.reconstruct`."""

    def reconstruct_texts(self, batch: TextBatch) -> pa.Table:
        """Return each row's tokens, their reconstruction and its losses."""


@runtime_checkable
class TopTermProvider(Protocol):
    """A scorer class that can list the terms which a run's report shows."""

    @classmethod
    def get_top_terms(
        cls, artifact: ModelArtifact, *, has_label_sets: bool
    ) -> list[list[str]] | None:
        """Return the most indicative frequent terms of each class, or None if there are none."""


@runtime_checkable
class ArtifactMerger(Protocol):
    """A scorer class whose artifacts can add up to one, so that an ensemble scores faster."""

    @classmethod
    def can_merge(cls, first: ModelArtifact, second: ModelArtifact) -> bool:
        """Return whether two artifacts of this family can be merged."""

    @classmethod
    def merge_artifacts(cls, artifacts: Sequence[ModelArtifact], weights: Array) -> ModelArtifact:
        """Return one artifact whose scores are the weighted sum. See `Blend.weights`."""
