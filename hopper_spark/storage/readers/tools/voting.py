"""The labels of an item that has several annotations."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import multimode


def find_majority(votes: Iterable[Sequence[str] | None]) -> list[str] | None:
    """Return the labels that the annotators chose, or None if there is no vote or there is a tie.

    A vote is the labels of one annotator, and None is an abstention. If no vote has several labels,
    the most frequent vote wins. Otherwise each label needs more than half of the votes, and a label
    with exactly half is a tie.
    """
    label_sets = [tuple(dict.fromkeys(vote)) for vote in votes if vote is not None]
    if len(label_sets) <= 1:
        return list(label_sets[0]) if label_sets else None
    if max(map(len, label_sets)) == 1:
        modes = multimode(label_sets)
        return list(modes[0]) if len(modes) == 1 else None
    vote_count = len(label_sets)
    label_counts = Counter(label for label_set in label_sets for label in label_set)
    if any(2 * count == vote_count for count in label_counts.values()):
        return None
    labels = [label for label, count in label_counts.items() if 2 * count > vote_count]
    return labels if labels or 2 * label_sets.count(()) > vote_count else None
