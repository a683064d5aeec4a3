"""The characters or words that a sequence model knows, with their pretrained vectors if any."""

from dataclasses import dataclass, field
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.models.inputs import SequenceSpec
from hopper_spark.results.run import VectorCoverage
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.parquet import read_parquet, write_parquet
from hopper_spark.storage.stage_cache import EXCLUDED_FROM_KEY, Stage
from hopper_spark.storage.word_vectors import read_word_vectors
from hopper_spark.training.context import RunContext
from hopper_spark.training.data.dataset import TokenizedDataset
from hopper_spark.training.data.file_digests import compute_file_digest
from hopper_spark.training.features.feature_set import VOCABULARY_FILE, FeatureSet
from hopper_spark.training.features.term_vocabulary import VocabularyMetadata, build_vocabulary


class SequenceVocabularyMetadata(msgspec.Struct, frozen=True, kw_only=True):
    """`vector_coverage` is None without pretrained vectors."""

    vector_coverage: VectorCoverage | None


@dataclass(frozen=True, kw_only=True)
class SequenceVocabularyInputs:
    """The cache key of a sequence vocabulary. It has the vector file's content, not its path."""

    terms: Stage[VocabularyMetadata]
    vectors_sha256: str | None
    vectors_path: StoragePath | None = field(metadata=EXCLUDED_FROM_KEY)


def build_sequence_vocabulary(
    run: RunContext, tokens: TokenizedDataset, spec: SequenceSpec
) -> FeatureSet:
    """Return the vocabulary of the `train` split, which all text fields share.

    Its columns are `key`, `term`, `count` and `df`, and with pretrained vectors also `vector`.

    Raises:
        UserError: The vectors cover no word, or their size differs from `spec.embedding_size`.
    """
    terms = build_vocabulary(run, tokens, spec.features, ("train",))
    vectors_path = None
    vectors_sha256 = None
    if spec.vectors_location:
        vectors_path = resolve_path(spec.vectors_location, run.storage)
        [vectors_sha256] = run.executor.map(None, compute_file_digest, [vectors_path])
    inputs = SequenceVocabularyInputs(
        terms=terms, vectors_sha256=vectors_sha256, vectors_path=vectors_path
    )
    stage = run.cache.get_or_build(
        "vocabulary", inputs, partial(_run_vocabulary_task, run), SequenceVocabularyMetadata
    )
    coverage = stage.metadata.vector_coverage
    if coverage and spec.embedding_size not in (None, coverage.vector_size):
        raise UserError(
            f"`embedding` is {spec.embedding_size}, but the vectors in {vectors_path} have "
            f"{coverage.vector_size} dimensions. Remove `embedding`."
        )
    return FeatureSet(
        directory=stage.directory, fingerprint=stage.fingerprint, vector_coverage=coverage
    )


def _run_vocabulary_task(
    run: RunContext, inputs: SequenceVocabularyInputs, directory: StoragePath
) -> SequenceVocabularyMetadata:
    title = "read word vectors" if inputs.vectors_path else None
    [coverage] = run.executor.map(title, partial(_write_sequence_vocabulary, inputs), [directory])
    return SequenceVocabularyMetadata(vector_coverage=coverage)


def _write_sequence_vocabulary(
    inputs: SequenceVocabularyInputs, directory: StoragePath
) -> VectorCoverage | None:
    terms_by_field = read_parquet(inputs.terms.directory / VOCABULARY_FILE)
    # With one thread, the groups keep the order of their first rows.
    grouped_terms = terms_by_field.group_by(["key", "term"], use_threads=False)
    # The fields' `df` may count the same rows, so their maximum is the lower bound.
    table = grouped_terms.aggregate([("count", "sum"), ("df", "max")])
    table = table.rename_columns({"count_sum": "count", "df_max": "df"})
    coverage = None
    if inputs.vectors_path:
        vectors = read_word_vectors(inputs.vectors_path, table["term"].to_pylist())
        if vectors.null_count == len(vectors):
            raise UserError(
                f"{inputs.vectors_path} has none of the training rows' words. "
                "Set `vectors` to a file for their language."
            )
        table = table.append_column("vector", vectors)
        coverage = _compute_coverage(table)
    write_parquet(directory / VOCABULARY_FILE, table)
    return coverage


def _compute_coverage(vocabulary: pa.Table) -> VectorCoverage:
    covered = vocabulary.drop_null()
    return VectorCoverage(
        vector_size=len(covered["vector"][0]),
        word_fraction=len(covered) / len(vocabulary),
        occurrence_fraction=pc.sum(covered["count"]).as_py() / pc.sum(vocabulary["count"]).as_py(),
    )
