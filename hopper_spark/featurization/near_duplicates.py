"""Finds similar sketches without comparing all pairs. `shingles` describes the sketches.

Candidates come from prefix filtering: if each of two sketches has at most `PREFIX_SIZE - 2`
shingles that the other lacks, their first `PREFIX_SIZE` shingles have two in common. Replacing a
word replaces two shingles. A bucket consists of the sketches with one such pair of shingles.
"""

import numpy as np

from hopper_spark.featurization.ngrams import HASH_MULTIPLIER
from hopper_spark.featurization.shingles import SKETCH_SIZE
from hopper_spark.kernels.hash_index import factorize_keys
from hopper_spark.kernels.jit import Array, inline_kernel, kernel

PREFIX_SIZE = 7
MAX_COMPARISONS = 32  # A sketch is compared with at most this many others in each bucket.
MAX_SKETCHES_TO_CLUSTER = 512
MIN_NEIGHBOUR_SIMILARITY = 0.6  # Within a chain, only copies are joined, and not paraphrases.

# Two sketches are similar if they meet all these limits. A missing shingle is one of the smaller
# sketch that the larger one lacks.
MIN_SHARED_SHINGLES = (3, 3, 3, 4)  # For 0, 1, 2, and 3 or more missing shingles.
MIN_FRACTION_OF_LARGER = 0.45
MAX_MISSING_SHINGLES = 8
MAX_MISSING_IN_SHORT_TEXT = 4  # Any more require the next limit.
MIN_SHARED_PER_MISSING = 1.6


def list_prefix_entries(indptr: Array, shingles: Array) -> tuple[Array, Array, Array]:
    """Return one entry for each shingle that is the first of a pair in a sketch's prefix.

    Returns:
        Each entry's sketch index, its position in that sketch, and its uniform uint64 key. The
        entries of one bucket have the same key.
    """
    sizes = np.diff(indptr)
    can_match = sizes >= MIN_SHARED_SHINGLES[0]
    entry_counts = np.where(can_match, np.minimum(sizes, PREFIX_SIZE) - 1, 0)
    sketch_indices, positions = _enumerate_ranges(entry_counts)
    keys = shingles[indptr[sketch_indices] + positions] * HASH_MULTIPLIER
    return sketch_indices, positions.astype(np.uint8), keys


def link_entries(indptr: Array, shingles: Array, positions: Array, ranks: Array) -> Array:
    """Return index pairs, with shape (n, 2), that connect the similar entries of each bucket.

    Args:
        indptr: Entry `i` has the sketch `shingles[indptr[i] : indptr[i + 1]]`.
        shingles: The shingles of all entries.
        positions: From `list_prefix_entries`. All entries of a key must be present.
        ranks: Orders the entries of a bucket, so that the order of the input has no effect.
    """
    entries = _find_repeated_keys(shingles[indptr[:-1] + positions] * HASH_MULTIPLIER)
    entries = entries[np.argsort(ranks[entries])]
    first_offsets = indptr[entries] + positions[entries]
    prefix_ends = np.minimum(indptr[entries + 1], indptr[entries] + PREFIX_SIZE)
    pair_entries, distances = _enumerate_ranges(prefix_ends - first_offsets - 1)
    first_offsets = first_offsets[pair_entries]
    pair_keys = shingles[first_offsets] * HASH_MULTIPLIER + shingles[first_offsets + distances + 1]
    pairs = _find_repeated_keys(pair_keys)
    bucket_indices = factorize_keys(pair_keys[pairs]).indices
    members = entries[pair_entries[pairs[np.argsort(bucket_indices, kind="stable")]]]
    bucket_offsets = np.r_[0, np.bincount(bucket_indices).cumsum()]
    return _link_buckets(indptr, shingles, members, bucket_offsets).reshape(-1, 2)


def divide_group(indptr: Array, shingles: Array) -> Array:
    """Divide linked sketches into tighter groups. Return the index of each one's first sketch.

    One group resembles the consensus: the shingles that half of the sketches have. Each other
    sketch joins its nearest neighbour, unless there are over `MAX_SKETCHES_TO_CLUSTER`. So many
    are the variants of a template, and stay single.
    """
    distinct_shingles, counts = np.unique(shingles[indptr[0] : indptr[-1]], return_counts=True)
    consensus = distinct_shingles[2 * counts >= len(indptr) - 1][:SKETCH_SIZE]
    consensus.flags.writeable = False  # As `shingles` is, so that Numba compiles one signature.
    is_in_consensus = _compare_sketches(indptr, shingles, consensus) > 0
    indices = np.arange(len(is_in_consensus))
    parents = np.where(is_in_consensus, is_in_consensus.argmax(), indices)
    other_indices = indices[~is_in_consensus]
    if len(other_indices) <= MAX_SKETCHES_TO_CLUSTER:
        for index in other_indices:
            sketch = shingles[indptr[index] : indptr[index + 1]]
            # Starting after `index` spreads ties, which would otherwise all select the first one.
            similarities = np.roll(_compare_sketches(indptr, shingles, sketch), -index)
            similarities[0] = MIN_NEIGHBOUR_SIMILARITY  # Its own entry wins if no other is higher.
            parents[index] = (index + similarities.argmax()) % len(indices)
    return _label_components(parents)


def _label_components(parents: Array) -> Array:
    """Return the lowest index in each element's component, where `i` is linked to `parents[i]`."""
    labels = np.arange(len(parents))
    while not np.array_equal(labels, labels[parents]):
        labels = np.minimum(labels, labels[parents])
        np.minimum.at(labels, parents, labels.copy())
    return labels


def _enumerate_ranges(lengths: Array) -> tuple[Array, Array]:
    """Return all pairs `(i, j)` with `j < lengths[i]`, as two arrays."""
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    starts = np.cumsum(lengths) - lengths
    return range_indices, np.arange(len(range_indices)) - starts[range_indices]


def _find_repeated_keys(keys: Array) -> Array:
    """Return the positions of the uint64 `keys` that occur more than once."""
    indices = factorize_keys(keys).indices
    return np.flatnonzero((np.bincount(indices) > 1)[indices])


@inline_kernel
def _compute_similarity(left: Array, right: Array) -> float:
    """Return the Jaccard index of two sketches, or 0 if they are not similar.

    A full sketch says nothing about shingles above its last one, so those are not counted.
    """
    left_count = right_count = shared_count = 0
    while left_count < len(left) and right_count < len(right):
        left_shingle = left[np.uint64(left_count)]
        right_shingle = right[np.uint64(right_count)]
        shared_count += left_shingle == right_shingle
        left_count += left_shingle <= right_shingle
        right_count += right_shingle <= left_shingle
        if min(left_count, right_count) - shared_count > MAX_MISSING_SHINGLES:
            return 0.0
    if max(left_count, right_count) < SKETCH_SIZE:
        left_count, right_count = len(left), len(right)
    missing_count = min(left_count, right_count) - shared_count
    min_shared = MIN_SHARED_SHINGLES[min(missing_count, len(MIN_SHARED_SHINGLES) - 1)]
    is_similar = (
        shared_count >= max(min_shared, MIN_FRACTION_OF_LARGER * max(left_count, right_count))
        and missing_count <= MAX_MISSING_SHINGLES
        and missing_count <= max(MAX_MISSING_IN_SHORT_TEXT, shared_count / MIN_SHARED_PER_MISSING)
    )
    return shared_count / (left_count + right_count - shared_count) if is_similar else 0.0


@kernel
def _compare_sketches(indptr: Array, shingles: Array, sketch: Array) -> Array:
    similarities = np.empty(len(indptr) - 1)
    for index in range(len(similarities)):
        similarities[index] = _compute_similarity(
            shingles[indptr[index] : indptr[index + 1]], sketch
        )
    return similarities


@kernel
def _link_buckets(indptr: Array, shingles: Array, members: Array, bucket_offsets: Array) -> Array:
    """Compare each member with the first ones of its bucket. Return the flattened similar pairs.

    A member adopts the leader of its first match, and skips the others with that leader. A bucket
    of mutually similar members therefore gives one pair for each member.
    """
    links = []
    leaders = np.arange(len(members))
    for bucket in range(len(bucket_offsets) - 1):
        start = bucket_offsets[bucket]
        for index in range(start + 1, bucket_offsets[bucket + 1]):
            entry = members[index]
            sketch = shingles[indptr[entry] : indptr[entry + 1]]
            for other_index in range(start, min(index, start + MAX_COMPARISONS)):
                other = members[other_index]
                if leaders[other_index] != leaders[index] and _compute_similarity(
                    sketch, shingles[indptr[other] : indptr[other + 1]]
                ):
                    links.append(entry)
                    links.append(other)
                    leaders[index] = min(leaders[index], leaders[other_index])
    return np.array(links, np.int64)
