"""Rank and describe the problems that a data check found."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from hopper_spark.reporting.data_summary import MAX_LISTED_ITEMS, format_counts
from hopper_spark.results.data import DataCheckResult, LabelLeak, SplitCheckResult

MAX_LEAK_WARNINGS = 3
MAX_NAMED_CODE_POINTS = 4
MIN_CLASS_ROWS = 5
MIN_DUPLICATE_PROPORTION = 0.05  # Most data sets have fewer near-duplicates than this.
MIN_BYTES_LITERAL_PROPORTION = 0.01
INVISIBLE_CATEGORIES = "CMZ"  # Unicode's control characters, marks and separators.

# A warning's severity is one of these weights times the proportion of the data that it affects.
LEAKAGE_WEIGHT = 100  # The model learns the leak, and every split's score is inflated.
OVERLAP_WEIGHT = 20  # One split's score is inflated.
NEAR_OVERLAP_WEIGHT = 5  # One split's score may be inflated.
DATA_LOSS_WEIGHT = 2  # Rows are dropped, or cannot be predicted correctly.
LABEL_QUALITY_WEIGHT = 1  # The scores are low, but accurate.
REPETITION_WEIGHT = 0.1  # The scores are noisier than the row count suggests.
NOTICE_WEIGHT = 0.001  # Hopper has handled the problem.


class DataWarning(NamedTuple):
    """A problem in the data. A higher `severity` is worse."""

    severity: float
    message: str


def find_warnings(check_result: DataCheckResult) -> list[str]:
    """Describe what would mislead a model or inflate its scores, by descending severity."""
    warnings = [
        *_find_leak_warnings(check_result),
        *_find_overlap_warnings(check_result),
        *_find_label_warnings(check_result),
    ]
    for split_name, split in check_result.splits.items():
        warnings.extend(_find_split_warnings(split_name, split))
    warnings.sort(key=lambda warning: -warning.severity)
    return [warning.message for warning in warnings]


def _find_leak_warnings(check_result: DataCheckResult) -> Iterator[DataWarning]:
    """Yield one warning for each of the worst tokens in any split, and one for all the others."""
    leaks_by_token: dict[str, dict[str, LabelLeak]] = {}
    severities: dict[str, float] = {}
    for split_name, split in check_result.splits.items():
        for leak in split.label_leaks:
            leaks_by_token.setdefault(leak.token, {})[split_name] = leak
            # Accuracy weights a class by its rows, and macro F1 weights all classes equally.
            class_weight = max(
                split.class_counts[leak.label] / split.labelled_count, 1 / len(split.class_counts)
            )
            severities.setdefault(leak.token, LEAKAGE_WEIGHT * class_weight * leak.recall)

    tokens = sorted(severities, key=lambda token: -severities[token])
    for token in tokens[:MAX_LEAK_WARNINGS]:
        leak = next(iter(leaks_by_token[token].values()))
        yield DataWarning(
            severities[token],
            f"In {' and '.join(leaks_by_token[token])}, the token {_format_token(token)} leaks the "
            f"label: {leak.precision:.0%} of the rows that contain it are "
            f"{_format_token(leak.label)}, and it occurs in {leak.recall:.0%} of that class. "
            "If new texts will lack it, remove it from the data.",
        )
    if other_tokens := tokens[MAX_LEAK_WARNINGS:]:
        examples = ", ".join(map(_format_token, other_tokens[:MAX_LEAK_WARNINGS]))
        yield DataWarning(
            severities[other_tokens[0]],
            f"Other tokens that leak the label: {len(other_tokens):,}, such as {examples}.",
        )


def _find_overlap_warnings(check_result: DataCheckResult) -> Iterator[DataWarning]:
    for overlap in check_result.overlaps:
        if overlap.row_count:
            proportion = overlap.row_count / check_result.splits[overlap.split_name].labelled_count
            yield DataWarning(
                OVERLAP_WEIGHT * proportion,
                f"{overlap.row_count:,} rows of {overlap.split_name} ({proportion:.1%}) are also "
                f"in {overlap.other_split_name}, which inflates the scores. "
                "Remove them from one of the two.",
            )
        if row_count := overlap.near_duplicate_count:
            proportion = row_count / check_result.splits[overlap.split_name].labelled_count
            yield DataWarning(
                NEAR_OVERLAP_WEIGHT * proportion,
                f"{row_count:,} rows of {overlap.split_name} ({proportion:.1%}) have a "
                f"near-duplicate in {overlap.other_split_name}, which can inflate the scores. "
                "Remove them from one of the two, unless new texts will be as similar.",
            )


def _find_label_warnings(check_result: DataCheckResult) -> Iterator[DataWarning]:
    unseen_labels = set(check_result.unseen_labels)
    for split_name, split in check_result.splits.items():
        unseen_counts = {
            label: count for label, count in split.class_counts.items() if label in unseen_labels
        }
        if unseen_counts:
            yield DataWarning(
                DATA_LOSS_WEIGHT * sum(unseen_counts.values()) / split.labelled_count,
                f"In {split_name} but not in train, so always counted as wrong: "
                f"{format_counts(unseen_counts)}.",
            )

    train_counts = check_result.splits["train"].class_counts
    rare_counts = {label: count for label, count in train_counts.items() if count < MIN_CLASS_ROWS}
    if rare_counts:
        yield DataWarning(
            LABEL_QUALITY_WEIGHT * len(rare_counts) / len(train_counts),
            "Classes with too few rows to learn, or misspelt labels: "
            f"{format_counts(rare_counts)}.",
        )
    train_row_count = check_result.splits["train"].labelled_count
    constant_labels = [label for label, count in train_counts.items() if count == train_row_count]
    if constant_labels:
        yield DataWarning(
            LABEL_QUALITY_WEIGHT * len(constant_labels) / len(train_counts),
            "Labels that every training row has, so that a model cannot learn when they do not "
            f"apply: {', '.join(map(_format_token, constant_labels[:MAX_LISTED_ITEMS]))}.",
        )
    for label_variants in check_result.merged_labels[:MAX_LISTED_ITEMS]:
        variants = ", ".join(map(_format_token, label_variants))
        yield DataWarning(
            NOTICE_WEIGHT / len(train_counts), f"These labels are taken as one class: {variants}."
        )


def _find_split_warnings(split_name: str, split: SplitCheckResult) -> Iterator[DataWarning]:
    if split.rejected_count:
        reasons = format_counts(split.rejection_reasons) or f"{split.rejected_count:,} in all"
        message = f"In {split_name}, rows are rejected ({reasons})."
        if location := split.first_malformed:
            message += f" The first malformed one is in {location.file} at {location.position}."
        proportion = split.rejected_count / (split.rejected_count + split.labelled_count)
        yield DataWarning(DATA_LOSS_WEIGHT * proportion, message)
    copy_count = split.duplicate_count + split.near_duplicate_count
    if (proportion := copy_count / split.labelled_count) >= MIN_DUPLICATE_PROPORTION:
        effect = (
            "Each group counts once in validation, so the data is smaller than it looks."
            if split_name == "train"
            else "Each of them counts in the scores on this split."
        )
        yield DataWarning(
            (NOTICE_WEIGHT if split_name == "train" else REPETITION_WEIGHT) * proportion,
            f"In {split_name}, {copy_count:,} rows ({proportion:.1%}) are duplicates or "
            f"near-duplicates of another row. {effect}",
        )
    if split.bytes_literal_proportion >= MIN_BYTES_LITERAL_PROPORTION:
        yield DataWarning(
            DATA_LOSS_WEIGHT * split.bytes_literal_proportion,
            f"In {split_name}, {split.bytes_literal_proportion:.0%} of the texts look like Python "
            "bytes literals, b'...', in which emoji and accents are escapes such as \\xf0\\x9f. "
            "Export them without `.encode()`, or convert each with "
            "`ast.literal_eval(text).decode()`.",
        )
    if split.conflicting_text_count:
        yield DataWarning(
            LABEL_QUALITY_WEIGHT * split.conflicting_row_count / split.labelled_count,
            f"In {split_name}, {split.conflicting_row_count:,} rows share a text with a row of "
            "another label. No model can get all of them right.",
        )


def _format_token(token: str) -> str:
    """Quote `token`, or name its code points if it has no visible character."""
    if all(unicodedata.category(character)[0] in INVISIBLE_CATEGORIES for character in token):
        return " ".join(
            f"U+{ord(character):04X} ({unicodedata.name(character, 'unnamed')})"
            for character in token[:MAX_NAMED_CODE_POINTS]
        )
    return repr(token)
