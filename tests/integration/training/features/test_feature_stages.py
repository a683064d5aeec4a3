"""Which stages models share, and what the stages write."""

import pyarrow.parquet as pq
import pytest

from hopper_spark import UserError
from hopper_spark.models.inputs import SequenceSpec
from hopper_spark.settings.text import FeatureSettings, TextSettings
from hopper_spark.training.data.preparation import prepare_data
from hopper_spark.training.features.sequence_vocabulary import build_sequence_vocabulary
from hopper_spark.training.features.tokenization import tokenize_dataset
from hopper_spark.training.features.training_index import build_training_index
from hopper_spark.training.features.vectorization import build_term_features, build_vectors
from tests.support.corpus import WORDS, generate_tweets, write_csv
from tests.support.prepared_data import open_run_context, read_column

TRAIN = ("train",)
UNIGRAMS = {"words": 1, "chars": None}


@pytest.fixture
def run(tmp_path):
    config = {"data": {"train": write_csv(tmp_path / "train.csv", generate_tweets(300))}}
    with open_run_context(config, tmp_path / "run") as run_context:
        yield run_context


@pytest.fixture
def prepared(run):
    return prepare_data(run)


@pytest.fixture
def tokens(run, prepared):
    return tokenize_dataset(run, prepared, TextSettings())


@pytest.fixture
def vectors_path(tmp_path):
    path = tmp_path / "vectors.txt"
    path.write_text("".join(f"{word} 1 2 {index}\n" for index, word in enumerate(WORDS[:50])))
    return path


def count_stages(run, stage_kind):
    return len((run.cache.directory / stage_kind).list_names())


def test_term_counts_depend_only_on_ngram_ranges(run, tokens):
    for settings in [{}, {"min_df": 1}, {"max_terms": 50}, {"weighting": "counts"}, {"chi2": 20}]:
        build_vectors(run, tokens, FeatureSettings(**UNIGRAMS, **settings), TRAIN)
    assert count_stages(run, "counts") == 1
    assert count_stages(run, "vocabulary") == 4  # The weighting alone needs no new vocabulary.
    assert count_stages(run, "vectors") == 5


def test_refit_reuses_the_term_counts_of_train(run, tokens):
    features = FeatureSettings(**UNIGRAMS)
    build_vectors(run, tokens, features, TRAIN)
    refit_features = build_vectors(run, tokens, features, ("train", "validation"))
    assert count_stages(run, "counts") == 2
    assert sum(shard.row_count for shard in refit_features.vector_shards) == 300


def test_embedding_columns_follow_the_selected_terms(run, tokens, vectors_path):
    settings = FeatureSettings(**UNIGRAMS, chi2=20, vectors=vectors_path)
    features = build_term_features(run, tokens, settings, TRAIN)
    is_selected = pq.read_table(features.vocabulary_path.uri)["selected"].to_pylist()
    assert (features.term_count, features.column_count, sum(is_selected)) == (20, 23, 23)
    assert features.embedding_path.is_file()
    assert features.vector_shards is None


def test_empty_vocabulary_is_rejected(run, tokens):
    with pytest.raises(UserError, match="No term is in 1000 training rows"):
        build_term_features(run, tokens, FeatureSettings(**UNIGRAMS, min_df=1000), TRAIN)


def test_raw_text_is_stored_only_on_request(run, prepared, tokens):
    with_text = tokenize_dataset(run, prepared, TextSettings(), keep_raw_text=True)
    assert read_column(with_text, "text_0", "train") == read_column(prepared, "text_0", "train")
    assert read_column(with_text, "tokens_0", "train") == read_column(tokens, "tokens_0", "train")
    assert "text_0" not in pq.read_schema(tokens.get_shard_paths("train")[0].uri).names


def test_sequence_vocabulary_reports_coverage_and_checks_the_size(run, tokens, vectors_path):
    def build_vocabulary(embedding_size):
        spec = SequenceSpec(
            features=FeatureSettings(**UNIGRAMS),
            vectors_location=str(vectors_path),
            embedding_size=embedding_size,
        )
        return build_sequence_vocabulary(run, tokens, spec)

    coverage = build_vocabulary(None).vector_coverage
    assert coverage.vector_size == 3
    assert 0 < coverage.word_fraction < coverage.occurrence_fraction < 1
    with pytest.raises(UserError, match=r"`embedding` is 8, but .* have 3 dimensions"):
        build_vocabulary(8)


def test_training_index_has_the_text_hashes_of_train_and_validation(run, prepared):
    index = build_training_index(run, prepared)
    indexed_hashes = pq.read_table(index.path.uri)["group"].to_pylist()
    assert set(indexed_hashes) == set(read_column(prepared, "token_hash", "train", "validation"))
    assert index.sha256 == index.path.compute_sha256()
