"""Describe the result of a data check in lines of text."""

from collections.abc import Iterator, Mapping

from hopper_spark.results.data import DataCheckResult, SplitCheckResult, SplitOverlap

MAX_LISTED_ITEMS = 25


def summarize_data(check_result: DataCheckResult) -> list[str]:
    """Return a heading and indented statistics for each split."""
    lines: list[str] = []
    for split_name, split in check_result.splits.items():
        lines.extend(_summarize_split(split_name, split))
        lines.extend(
            _summarize_overlap(overlap)
            for overlap in check_result.overlaps
            if overlap.split_name == split_name
        )
    return lines


def _summarize_split(split_name: str, split: SplitCheckResult) -> Iterator[str]:
    yield (
        f"{split_name}: {split.labelled_count:,} labelled rows, "
        f"{split.unlabelled_count:,} unlabelled, {split.filtered_count:,} filtered, "
        f"{split.rejected_count:,} rejected"
    )
    yield f"  classes    {len(split.class_counts)}: {format_counts(split.class_counts)}"
    if row_counts := split.rows_by_label_count:
        mean_count = sum(split.class_counts.values()) / split.labelled_count
        yield (
            f"  multilabel {mean_count:.2f} labels per row, at most {len(row_counts) - 1}; "
            f"{row_counts[0]:,} rows have none, and {sum(row_counts[2:]):,} have several"
        )
    if split.languages:
        yield f"  languages  {len(split.languages)}: {format_counts(split.languages)}"
    else:
        scripts = format_counts(split.script_proportions, number_format=".1%")
        yield f"  languages  no `lang` column; by script: {scripts}"
    if lengths := split.lengths:
        yield (
            f"  lengths    {lengths.shortest:,} to {lengths.longest:,} characters, "
            f"median {lengths.median:,}, 99% within {lengths.p99:,}"
        )
    yield (
        f"  duplicates {split.duplicate_count:,} rows duplicate another; "
        f"{split.near_duplicate_count:,} more are near-duplicates; "
        f"{split.conflicting_text_count:,} texts have conflicting labels"
    )


def _summarize_overlap(overlap: SplitOverlap) -> str:
    line = f"  overlap    {overlap.row_count:,} rows are also in {overlap.other_split_name}"
    if overlap.near_duplicate_count:
        line += f", and {overlap.near_duplicate_count:,} more have a near-duplicate there"
    return line


def format_counts(counts: Mapping[str, float], number_format: str = ",") -> str:
    """List the first names with their counts. Control characters in a name are escaped."""
    items = [f"{repr(name)[1:-1]} {count:{number_format}}" for name, count in counts.items()]
    text = ", ".join(items[:MAX_LISTED_ITEMS])
    if len(items) > MAX_LISTED_ITEMS:
        text += f" and {len(items) - MAX_LISTED_ITEMS:,} more"
    return text
