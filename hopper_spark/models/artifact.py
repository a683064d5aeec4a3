"""A trained model as plain data: what training produces, a bundle stores and a scorer loads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import msgspec
import pyarrow as pa

from hopper_spark.records import from_dict
from hopper_spark.settings.text import TextSettings

ABSENT_CLASS_SCORE = -1e30  # The score of a class that had no training rows.
EMBEDDING_TABLE = "embedding"  # The word vectors behind `features.vectors`.
WORDS_TABLE = "words"  # The hashes of the most frequent training words, for drift and evidence.

# Each epoch's `epoch` number and metrics.
type TrainingHistory = list[dict[str, int | float]]


class StoredTable(Protocol):
    """A table in a bundle's file, which is decoded only on demand."""

    def read_table(self) -> pa.Table: ...


type TableSource = pa.Table | StoredTable


class FitSummary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The optional keys of any family's details that a run copies to `metrics.json`.

    Attributes:
        chosen: The final value of each setting that accepts `auto`, even if the user fixed it.
        history: Metrics by epoch.
    """

    chosen: dict[str, float] | None = None
    history: TrainingHistory | None = None


class _DecodedTables(Mapping[str, pa.Table]):
    """A view of table sources that decodes a stored table each time it is looked up."""

    def __init__(self, sources: Mapping[str, TableSource]) -> None:
        self._sources = sources

    def __getitem__(self, name: str) -> pa.Table:
        source = self._sources[name]
        return source if isinstance(source, pa.Table) else source.read_table()

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


@dataclass(frozen=True, kw_only=True)
class ModelArtifact:
    """A trained model.

    Attributes:
        family: The name of the scorer that loads it. Several model types may share a family.
        details: The family's parameters as stored JSON. Read them with `parse_details`.
        text: The text settings that it was trained with.
        table_sources: Its weights and vocabularies by name. A `StoredTable` passes from one bundle
            to another without being decoded.
    """

    family: str
    details: Mapping[str, Any]
    text: TextSettings
    table_sources: Mapping[str, TableSource]

    @property
    def tables(self) -> Mapping[str, pa.Table]:
        """The tables by name. Each look-up of a stored table decodes it."""
        return _DecodedTables(self.table_sources)

    def parse_details[DetailsT: msgspec.Struct](self, details_type: type[DetailsT]) -> DetailsT:
        """Return `details` as a typed record."""
        return from_dict(self.details, details_type)

    def with_tables(self, tables: Mapping[str, TableSource]) -> ModelArtifact:
        """Return a copy in which `tables` are added, or replace those of the same names."""
        return replace(self, table_sources={**self.table_sources, **tables})
