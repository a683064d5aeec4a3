"""Streams batches from a rank's token shards, holding one shard in memory at a time."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hopper_spark.featurization.sequence_encoding import InputEncoder, batch_by_length
from hopper_spark.kernels.jit import Array
from hopper_spark.models.common.neural.training_spec import TrainingSpec
from hopper_spark.storage.shards import read_row_range
from hopper_spark.storage.token_shards import get_token_columns

VALIDATION_BATCH_SIZE = 256
# Rows are sorted by length only within a window of shuffled rows, so that batches still vary.
BATCHES_PER_WINDOW = 32


class EncodedBatch(NamedTuple):
    """The model's inputs for some rows, and the result of `Objective.encode_targets`."""

    inputs: list[Array]
    targets: Array


def iter_training_batches(
    spec: TrainingSpec, encoder: InputEncoder, *, rank: int, epoch_index: int
) -> Iterator[EncodedBatch]:
    """Yield exactly `spec.steps_per_epoch` batches. A rank with fewer repeats its first ones."""
    remaining_count = spec.steps_per_epoch
    while remaining_count:
        batches = _iter_shuffled_batches(spec, encoder, rank=rank, epoch_index=epoch_index)
        for batch in islice(batches, remaining_count):
            remaining_count -= 1
            yield batch


def iter_validation_batches(
    spec: TrainingSpec, encoder: InputEncoder, *, rank: int
) -> Iterator[EncodedBatch]:
    """Yield each of the rank's validation rows once."""
    for row_range in spec.validation_partitions[rank]:
        for record_batch in read_row_range(row_range):
            encoded = encoder.encode(get_token_columns(record_batch))
            labels = record_batch["label"]
            all_indices = np.arange(len(record_batch))
            for row_indices in batch_by_length(encoded.lengths, all_indices, VALIDATION_BATCH_SIZE):
                targets = spec.objective.encode_targets(labels.take(row_indices))
                yield EncodedBatch(encoded.get_inputs(row_indices), targets)


def _iter_shuffled_batches(
    spec: TrainingSpec, encoder: InputEncoder, *, rank: int, epoch_index: int
) -> Iterator[EncodedBatch]:
    """Yield each of the rank's training rows once, in batches of rows of similar length."""
    partition = spec.training_partitions[rank]
    batch_size = spec.batch_size
    window_size = batch_size * BATCHES_PER_WINDOW
    # All ranks draw the same order of batches, so that a step takes about as long on each of them.
    order_generator = np.random.default_rng([spec.seed, epoch_index])
    row_generator = np.random.default_rng([spec.seed, epoch_index, rank + 1])
    for range_index in order_generator.permutation(len(partition)):
        table = pa.Table.from_batches(read_row_range(partition[range_index]))
        encoded = encoder.encode(get_token_columns(table))
        lengths = encoded.lengths
        labels = table["label"].combine_chunks()
        shuffled_indices = row_generator.permutation(len(table))
        batches = []
        for window_start in range(0, len(table), window_size):
            window = shuffled_indices[window_start : window_start + window_size]
            batches.extend(batch_by_length(lengths, window, batch_size))
        for batch_index in order_generator.permutation(len(batches)):
            row_indices = batches[batch_index]
            # Targets are encoded by batch, because a shard's indicator matrix can be large.
            targets = spec.objective.encode_targets(labels.take(row_indices))
            yield EncodedBatch(encoded.get_inputs(row_indices), targets)
