import numpy as np

from hopper_spark.models.common.class_weights import BinaryWeights
from hopper_spark.models.fast_svm.c_search import choose_c, evaluate_fold
from hopper_spark.models.fast_svm.solver import SvmProblem
from hopper_spark.tasks.multiclass import MulticlassTask
from tests.support.corpus import WORDS, generate_tweets
from tests.support.vector_models import VectorizedRows

TASK = MulticlassTask(metric="accuracy")


def create_problem(data):
    return SvmProblem(
        column_count=data.column_count,
        row_weights=BinaryWeights.from_class_weights(np.ones(4)),
        max_epochs=40,
        tolerance=0.05,
        seed=0,
    )


def test_evaluate_fold_counts_duplicate_rows_once():
    rows = generate_tweets(401)
    data = VectorizedRows([rows[0]] * 100 + rows[1:])
    problem = create_problem(data)
    state = problem.create_initial_state(500)

    row_counts = [
        evaluate_fold(problem, [data.batch], TASK, c=0.2, fold_index=index, state=state).sum()
        for index in (0, 1)
    ]

    assert row_counts == [1, 100]


def test_choose_c_regularizes_more_with_noisy_labels():
    data = VectorizedRows(generate_tweets(3000))
    clean_labels = np.array(
        [int(WORDS[20] in text) + 2 * int(WORDS[40] in text) for text in data.texts], np.int32
    )
    generator = np.random.default_rng(0)
    is_noisy = generator.random(3000) < 0.5
    noisy_labels = np.where(is_noisy, generator.integers(0, 4, 3000), clean_labels).astype(np.int32)
    problem = create_problem(data)

    clean_c = choose_c(problem, [data.batch._replace(labels=clean_labels)], TASK, "accuracy")
    noisy_c = choose_c(problem, [data.batch._replace(labels=noisy_labels)], TASK, "accuracy")

    assert noisy_c < clean_c
