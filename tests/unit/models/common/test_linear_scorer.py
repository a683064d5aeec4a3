from dataclasses import replace

import numpy as np
import pytest

from hopper_spark.models.artifact import ABSENT_CLASS_SCORE
from hopper_spark.models.blend import Blend
from hopper_spark.models.common.linear_scorer import LinearScorer
from hopper_spark.settings.text import TextSettings
from tests.support.corpus import WORDS, generate_tweets
from tests.support.vector_models import WORD_COUNTS, VectorizedRows, to_text_batch

ROWS = generate_tweets(400)


def create_random_artifact(data, seed=0, intercept=(1, 2, 3)):
    weights = np.random.default_rng(seed).normal(size=(data.column_count, len(intercept)))
    return data.create_linear_artifact(weights, intercept)


@pytest.mark.parametrize("weighting", ["token_tfidf", "tfidf", "counts", "binary"])
def test_token_attributions_add_up_to_the_score(weighting):
    data = VectorizedRows(ROWS, weighting=weighting)
    scorer = LinearScorer(create_random_artifact(data))
    direction = np.array([1.0, 0, -1])

    for text in [*data.texts[:20], "\u4e16\u754c"]:
        batch = to_text_batch([text])
        attribution = scorer.attribute_tokens(batch, direction)

        total = attribution.base + sum(token.weight for token in attribution.tokens)
        assert total == pytest.approx(scorer.compute_scores(batch)[0] @ direction, abs=1e-3)
        assert attribution.base == -2


def test_bigram_attribution_is_split_between_its_tokens():
    data = VectorizedRows([{"text": "a b c", "label": "joy"}] * 2, chars=None, weighting="counts")
    terms = data.vocabulary["term"].to_pylist()
    weights = np.zeros((len(terms), 2))
    weights[terms.index("a b"), 0] = 4
    weights[terms.index("c"), 0] = 1
    scorer = LinearScorer(data.create_linear_artifact(weights, [0, 0]))

    attribution = scorer.attribute_tokens(to_text_batch(["a b c x"]), np.array([1.0, -1]))

    assert attribution.tokens == [(0, "a", 2), (0, "b", 2), (0, "c", 1), (0, "x", 0)]


def test_top_terms_are_words_of_their_class(tmp_path):
    artifact = VectorizedRows(ROWS).fit_model(tmp_path, "fast_svm", c=0.2)

    terms_by_class = LinearScorer.get_top_terms(artifact, has_label_sets=False)

    assert [len(terms) for terms in terms_by_class] == [10] * 4
    assert len(set(terms_by_class[1]) & set(WORDS[15:30])) >= 5


def test_model_without_word_features_has_no_top_terms():
    artifact = create_random_artifact(VectorizedRows(ROWS, words=None))
    assert LinearScorer.get_top_terms(artifact, has_label_sets=False) is None


@pytest.mark.parametrize(
    "member_weights",
    [np.array([0.3, 0.7]), np.random.default_rng(0).normal(size=(2, 3, 3))],
    ids=["scalars", "matrices"],
)
def test_merged_artifact_scores_like_the_blend(member_weights):
    data = VectorizedRows(ROWS, **WORD_COUNTS)
    members = [create_random_artifact(data, seed) for seed in (0, 1)]
    batch = to_text_batch(data.texts)

    assert LinearScorer.can_merge(*members)
    merged = LinearScorer.merge_artifacts(members, member_weights)

    member_scores = [LinearScorer(member).compute_scores(batch) for member in members]
    expected = Blend(weights=member_weights, offsets=np.zeros(3)).combine_scores(member_scores)
    np.testing.assert_allclose(LinearScorer(merged).compute_scores(batch), expected, atol=1e-4)


def test_can_merge_requires_equal_features_and_unclipped_scores():
    data = VectorizedRows(ROWS, **WORD_COUNTS)
    artifact = create_random_artifact(data)
    with_absent_class = create_random_artifact(data, intercept=(0, 0, ABSENT_CLASS_SCORE))
    incompatible_artifacts = [
        replace(artifact, text=TextSettings(lowercase=False)),
        create_random_artifact(VectorizedRows(ROWS[:200], **WORD_COUNTS)),
        create_random_artifact(VectorizedRows(ROWS, **WORD_COUNTS | {"weighting": "binary"})),
        create_random_artifact(data, intercept=(0, 0, -5000)),
    ]

    assert LinearScorer.can_merge(artifact, with_absent_class)
    for other in incompatible_artifacts:
        assert not LinearScorer.can_merge(artifact, other)
