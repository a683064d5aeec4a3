"""Repairs an assignment of groups to folds, or to the two sides of a holdout.

A group with several labels is assigned for the sake of one of them, so all the groups of another
label can end up in the same part.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence


def spread_classes(
    hashes_by_class: Sequence[list[int]], part_by_hash: dict[int, int], part_count: int
) -> None:
    """Move groups in `part_by_hash`, so that each class with two groups is in two parts.

    A group is moved only if that confines no other class to one part, and if every class with a
    single group keeps its part.

    Args:
        hashes_by_class: The split hashes of the groups of each class.
        part_by_hash: The part of each of those hashes, from 0 to `part_count - 1`.
        part_count: The number of folds, or 2 for a holdout.
    """
    part_sizes = [Counter(map(part_by_hash.__getitem__, hashes)) for hashes in hashes_by_class]
    sizes_by_hash = defaultdict(list)
    for hashes, sizes in zip(hashes_by_class, part_sizes, strict=True):
        for split_hash in hashes:
            sizes_by_hash[split_hash].append(sizes)

    for hashes, sizes in zip(hashes_by_class, part_sizes, strict=True):
        if len(hashes) < 2 or len(+sizes) > 1:
            continue
        old_part = part_by_hash[hashes[0]]
        moves = (
            (split_hash, (old_part + offset) % part_count)
            for split_hash in hashes
            for offset in range(1, part_count)
        )
        for split_hash, new_part in moves:
            other_sizes = sizes_by_hash[split_hash]
            if all(other[new_part] + 1 < other.total() for other in other_sizes):
                part_by_hash[split_hash] = new_part
                for other in other_sizes:
                    other.update({old_part: -1, new_part: 1})
                break
