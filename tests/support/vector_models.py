"""Fit and score models of term vectors without a training run. Texts are taken as tokenized."""

from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix

from hopper_spark.execution.local import LocalExecutor
from hopper_spark.featurization import vocabulary
from hopper_spark.featurization.text_batch import TextBatch
from hopper_spark.featurization.vectorizer import Vectorizer
from hopper_spark.models.artifact import ModelArtifact
from hopper_spark.models.common.batches import LabelledBatch
from hopper_spark.models.common.linear_artifact import LinearDetails, create_linear_tables
from hopper_spark.models.context import TrainingContext, TrainingData
from hopper_spark.models.registry import get_model_type
from hopper_spark.records import to_dict
from hopper_spark.settings.text import FeatureSettings, TextSettings
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.parquet import write_parquet
from hopper_spark.storage.s3 import StorageSettings
from hopper_spark.tasks.multiclass import MulticlassTask
from hopper_spark.tasks.multilabel import MultilabelTask
from hopper_spark.tasks.targets import count_labels, to_label_column
from tests.support.corpus import LABELS, get_column
from tests.support.multilabel import to_indicator_matrix

WORD_COUNTS = {"words": 1, "chars": None, "weighting": "counts"}


def to_token_columns(texts):
    return [pa.array(texts, pa.large_string())]


def to_text_batch(texts, text_settings=None):
    return TextBatch.from_tokens(text_settings or TextSettings(), to_token_columns(texts))


class VectorizedRows:
    """Labelled rows, with a vocabulary that is fitted on them. Lists of labels are multi-label."""

    def __init__(self, rows, labels=LABELS, **features):
        self.labels = list(labels)
        self.texts = get_column(rows, "text")
        if isinstance(rows[0]["label"], list):
            self.task = MultilabelTask(metric="macro_f1")
            self.y_true = to_indicator_matrix(get_column(rows, "label"), self.labels)
        else:
            self.task = MulticlassTask(metric="macro_f1")
            self.y_true = np.array([self.labels.index(row["label"]) for row in rows], np.int32)
        self.class_counts = count_labels(self.y_true, len(self.labels))
        self.features = FeatureSettings(**features)
        term_counts = vocabulary.count_terms(to_token_columns(self.texts), self.features)
        frequent_terms = vocabulary.drop_rare_terms(term_counts, self.features)
        self.vocabulary = vocabulary.select_vocabulary([frequent_terms], 10**6, len(rows))
        self.vectorizer = Vectorizer(self.vocabulary, self.features)
        self.column_count = self.vectorizer.column_count
        self.batch = LabelledBatch(
            self.vectorizer.vectorize(to_token_columns(self.texts)), self.y_true
        )

    def to_scipy(self, texts=None):
        """Return the vectors of `texts`, by default the fitted ones, as a SciPy matrix."""
        texts = self.texts if texts is None else texts
        indptr, indices, data = self.vectorizer.vectorize(to_token_columns(texts))
        return csr_matrix((data, indices, indptr), (len(texts), self.column_count))

    def create_linear_artifact(self, weights, intercept):
        details = LinearDetails(
            features=self.features.model_dump(mode="json"),
            intercept=np.asarray(intercept, float).tolist(),
        )
        return ModelArtifact(
            family="linear",
            details=to_dict(details),
            text=TextSettings(),
            table_sources=create_linear_tables(self.vocabulary, self.features, weights),
        )

    @contextmanager
    def open_training_context(self, tmp_path, warm_start=None):
        """Write the vectors as one shard under `tmp_path`, and yield an in-process context."""
        directory = resolve_path(tmp_path, StorageSettings())
        vectors = pa.table({**self.batch.matrix.to_arrow(), "label": to_label_column(self.y_true)})
        write_parquet(directory / "vocabulary.parquet", self.vocabulary)
        data = TrainingData(
            private_count_paths=[],
            labels=self.labels,
            class_counts=self.class_counts,
            text=TextSettings(),
            field_count=1,
            shards=[write_parquet(directory / "vectors.parquet", vectors)],
            validation_shards=[],
            vocabulary_path=directory / "vocabulary.parquet",
            embedding_path=None,
            column_count=self.column_count,
            term_count=self.column_count,
        )
        with LocalExecutor() as executor:
            yield TrainingContext(
                model_name="model",
                title="model: fit",
                data=data,
                task=self.task,
                executor=executor,
                scratch_directory=directory / "scratch",
                checkpoint_directory=directory / "checkpoint",
                metric="macro_f1",
                seed=0,
                warm_start=warm_start,
            )

    def create_settings(self, type_name, **settings):
        settings_class = get_model_type(type_name).settings_class
        return settings_class(type=type_name, features=self.features, **settings)

    def fit_model(self, tmp_path, type_name, **settings):
        """Fit a model type in this process, and return its artifact."""
        model_settings = self.create_settings(type_name, **settings)
        with self.open_training_context(tmp_path) as context:
            return get_model_type(type_name).fit_model(context, model_settings)
