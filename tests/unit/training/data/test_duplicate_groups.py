import random
import tempfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopper_spark.execution.local import LocalExecutor
from hopper_spark.execution.options import resolve_storage_settings
from hopper_spark.storage.filesystem import resolve_path
from hopper_spark.storage.sorted_runs import write_sorted_run
from hopper_spark.training.data.duplicate_groups import MAX_LINK_DISTANCE, DuplicateGrouping
from hopper_spark.training.data.row_hashes import (
    WORD_HASH_COLUMN,
    compute_grouping_columns,
    compute_text_hashes,
)
from tests.support.near_duplicates import EDITS, generate_text, replace_words


def to_columns(*fields):
    return [pa.array(texts, pa.large_string()) for texts in fields]


def find_groups(*fields, run_count=1, partition_count=1):
    """Return each row's group hash. Each of `fields` lists the texts of one field."""
    rows = compute_grouping_columns(to_columns(*fields))
    with tempfile.TemporaryDirectory() as location, LocalExecutor() as executor:
        directory = resolve_path(location, resolve_storage_settings())
        row_paths = [
            write_sorted_run(directory / f"{index}.parquet", rows.take(indices), WORD_HASH_COLUMN)
            for index, indices in enumerate(np.array_split(np.arange(len(rows)), run_count))
        ]
        grouping = DuplicateGrouping(
            row_paths=row_paths, directory=directory, partition_count=partition_count
        )
        grouping.find_groups(executor)
        group_by_word_hash = {}
        for index in range(partition_count):
            group_by_word_hash.update(zip(*grouping.read_groups(index), strict=True))
    return np.array([group_by_word_hash[value] for value in rows[WORD_HASH_COLUMN].to_numpy()])


def generate_chain(rng, text_count):
    """Return texts that are each one word further along the same sequence of words."""
    words = generate_text(rng, text_count + 10).split()
    return [" ".join(words[start : start + 10]) for start in range(text_count)]


def get_largest_group_size(groups):
    return np.unique(groups, return_counts=True)[1].max()


@pytest.mark.parametrize("edit_name", EDITS)
@pytest.mark.parametrize("word_count", [8, 20, 400])
def test_copies_join_their_original_and_no_other_text(edit_name, word_count):
    rng = random.Random(0)
    originals = [generate_text(rng, word_count) for _ in range(40)]
    copies = [EDITS[edit_name](rng, text) for _ in range(4) for text in originals]
    groups = find_groups(originals + copies).reshape(5, -1)
    assert (groups == groups[0]).all()
    assert len(set(groups[0])) == len(originals)


@pytest.mark.parametrize("edit_name", ["retweet", "link", "number", "quote", "one word"])
def test_copies_are_grouped_without_their_original(edit_name):
    rng = random.Random(0)
    originals = [generate_text(rng, 12) for _ in range(40)]
    copies = [EDITS[edit_name](rng, text) for _ in range(4) for text in originals]
    groups = find_groups(copies).reshape(4, -1)
    assert (groups == groups[0]).all()


@pytest.mark.parametrize("edit_name", EDITS)
def test_thousands_of_copies_form_one_group(edit_name):
    rng = random.Random(0)
    original = generate_text(rng, 16)
    copies = [EDITS[edit_name](rng, original) for _ in range(2000)]
    assert len(set(find_groups([original, *copies]))) == 1


@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), run_count=st.integers(1, 4), partition_count=st.integers(2, 4))
def test_groups_depend_on_neither_row_order_nor_partitioning(seed, run_count, partition_count):
    rng = random.Random(seed)
    originals = [generate_text(rng, rng.randint(1, 90)) for _ in range(30)]
    texts = originals + generate_chain(rng, 60)
    texts += [rng.choice(list(EDITS.values()))(rng, text) for text in rng.choices(texts, k=200)]
    order = rng.sample(range(len(texts)), len(texts))
    actual = find_groups(
        [texts[index] for index in order], run_count=run_count, partition_count=partition_count
    )
    assert actual.tolist() == find_groups(texts)[order].tolist()


def test_group_has_the_text_hash_of_its_shortest_text():
    texts = ["RT @a: the bridge is closed again", "The bridge is closed again", "Nice weather"]
    text_hashes = compute_text_hashes(to_columns(texts))
    assert find_groups(texts).tolist() == text_hashes[[1, 1, 2]].tolist()


@pytest.mark.parametrize(
    "texts",
    [
        ["I love it", "I hate it"],
        ["see you :)", "see you :("],
        ["so happy 😀", "so happy 😭"],
        ["1 star", "5 star"],
        ["@first", "@second"],
        ["!!!", "???", ""],
        ["one two three four five six seven", "seven six five four three two one"],
    ],
)
def test_different_texts_are_not_grouped(texts):
    assert len(set(find_groups(texts))) == len(texts)


def test_shared_boilerplate_does_not_group_different_messages():
    rng = random.Random(0)
    footer = generate_text(rng, 40)
    assert len(set(find_groups([f"{generate_text(rng, 12)} {footer}" for _ in range(100)]))) == 100


def test_all_text_fields_are_compared():
    rng = random.Random(0)
    title, body, other_body = (generate_text(rng, count) for count in (6, 30, 30))
    groups = find_groups(
        [title, f"RT @a: {title}", title, None],
        [body, replace_words(rng, body, 2), other_body, "short"],
    )
    assert groups[0] == groups[1]
    assert len(set(groups)) == 3


def test_chain_is_divided_into_small_groups():
    groups = find_groups(generate_chain(random.Random(0), 2000))
    max_link_length = 3  # Texts that are further apart lack over 4 of each other's 11 shingles.
    assert 1 < get_largest_group_size(groups) <= 2 * MAX_LINK_DISTANCE * max_link_length + 1


def test_copies_inside_a_chain_are_grouped():
    rng = random.Random(0)
    originals = generate_chain(rng, 600)[::3]
    copies = [f"{text} {generate_text(rng, 1)}" for _ in range(5) for text in originals]
    groups = find_groups(originals + copies).reshape(6, -1)
    assert (groups[1:] == groups[0]).mean() > 0.9


def test_template_with_many_slots_does_not_form_a_giant_group():
    rng = random.Random(0)
    slots = [generate_text(rng, 4).split() for _ in range(6)]
    texts = [
        "{} said the {} was {} and our {} got {} on {}".format(*map(rng.choice, slots))
        for _ in range(2000)
    ]
    assert get_largest_group_size(find_groups(texts)) < 200
