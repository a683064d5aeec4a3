"""The scorer of every linear model."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from hopper_spark.featurization.term_redaction import REDACTED_TERM
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.featurization.vectorizer import BlockType, parse_block_id
from hopper_spark.kernels.csr import add_product, allocate_class_matrix, pad_class_columns
from hopper_spark.kernels.jit import Array
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.common.feature_details import load_vectorizer
from hopper_spark.models.common.linear_artifact import LINEAR_FAMILY, LinearDetails, read_weights
from hopper_spark.models.common.linear_merge import can_merge_linear, merge_linear_artifacts
from hopper_spark.models.common.token_score_cache import TokenScoreCache
from hopper_spark.models.scorer import Scorer, TokenAttribution

TOP_TERM_COUNT = 10
# Top terms are chosen among this many of the most frequent terms, because rare terms have noisy
# weights.
FREQUENT_TERM_COUNT = 20_000


class LinearScorer(Scorer):
    """Computes `vectors @ weights + intercept`, one feature block at a time.

    It implements `TokenAttributor`, `TopTermProvider` and `ArtifactMerger`.

    Attributes:
        weights: The weights by vocabulary row and class, with the columns padded for SIMD.
    """

    family = LINEAR_FAMILY
    relative_cost = 1

    def __init__(self, artifact: ModelArtifact) -> None:
        super().__init__(artifact)
        self.vectorizer = load_vectorizer(artifact)
        self.intercept = np.array(artifact.parse_details(LinearDetails).intercept, np.float32)
        self.weights = pad_class_columns(read_weights(artifact, len(self.intercept)))
        self._caches_by_first_column = {
            block.first_column: TokenScoreCache(self.vectorizer, block, self.weights)
            for block in self.vectorizer.blocks
            if self.vectorizer.is_additive_by_token(block)
        }

    def compute_scores(self, batch: TextBatch) -> Array:
        class_count = len(self.intercept)
        tokens_by_field = batch.get_hashed_tokens(self.text)
        scores = allocate_class_matrix(len(batch), class_count)
        for block in self.vectorizer.blocks:
            tokens = tokens_by_field[block.field_index]
            if cache := self._caches_by_first_column.get(block.first_column):
                cache.add_scores(tokens, scores)
            else:
                vectors = self.vectorizer.vectorize_block(block, tokens)
                add_product(vectors, self.weights[block.first_column :], scores)
        return np.add(scores[:, :class_count], self.intercept)

    def attribute_tokens(self, batch: TextBatch, direction: Array) -> TokenAttribution:
        # Only `explain` needs this module, so `predict` does not import it.
        from hopper_spark.models.common.linear_attribution import compute_token_weights

        token_weights = compute_token_weights(
            self.vectorizer, self.weights, batch.get_tokens(self.text), direction
        )
        return TokenAttribution(base=float(self.intercept @ direction), tokens=token_weights)

    @classmethod
    def get_top_terms(
        cls, artifact: ModelArtifact, *, has_label_sets: bool
    ) -> list[list[str]] | None:
        """Return each class's frequent word terms with the highest weights.

        Classes compete for a row, so their weights count relative to their mean. Labels do not.
        """
        vocabulary = artifact.tables["vocabulary"]
        block_ids = vocabulary["block"].to_numpy()
        word_block_ids = [
            block_id
            for block_id in np.unique(block_ids).tolist()
            if parse_block_id(block_id)[1] == BlockType.WORDS
        ]
        if not word_block_ids:
            return None
        terms = artifact.tables["terms"]["term"]
        is_spelled = pc.not_equal(terms, REDACTED_TERM).to_numpy()
        word_rows = np.flatnonzero(np.isin(block_ids, word_block_ids) & is_spelled)
        if not len(word_rows):
            return None
        idf = vocabulary["idf"].to_numpy()[word_rows]
        frequent_rows = word_rows[np.argsort(idf)[:FREQUENT_TERM_COUNT]]
        class_count = len(artifact.parse_details(LinearDetails).intercept)
        weights = read_weights(artifact, class_count)[frequent_rows]
        reference = 0 if has_label_sets else weights.mean(axis=1, keepdims=True)
        top_indices = np.argsort(reference - weights, axis=0)
        return [
            terms.take(frequent_rows[class_indices]).to_pylist()
            for class_indices in top_indices[:TOP_TERM_COUNT].T
        ]

    @classmethod
    def can_merge(cls, first: ModelArtifact, second: ModelArtifact) -> bool:
        return can_merge_linear(first, second)

    @classmethod
    def merge_artifacts(cls, artifacts: Sequence[ModelArtifact], weights: Array) -> ModelArtifact:
        return merge_linear_artifacts(artifacts, weights)


SCORERS = (LinearScorer,)
