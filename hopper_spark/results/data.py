"""Records that describe a data set: the `data` key of metrics.json, and the result of `check`."""

import msgspec


class ReadCounts(msgspec.Struct, frozen=True, kw_only=True):
    """The number of rows of one source, by outcome.

    Attributes:
        labelled_count: Rows with a text and a label. Only these are used.
        unlabelled_count: Rows with a text, whose label is missing.
        filtered_count: Rows that `where` excludes.
        rejected_count: Rows that are malformed, too long or without text.
    """

    labelled_count: int = msgspec.field(name="labelled")
    unlabelled_count: int = msgspec.field(name="unlabelled")
    filtered_count: int = msgspec.field(name="filtered")
    rejected_count: int = msgspec.field(name="rejected")


class DataSummary(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The classes, splits and shards of a prepared data set.

    Attributes:
        fields: The names of the text columns.
        labels: The classes of the training rows, in the order of their indices.
        unseen_labels: The classes that only other splits have. Their indices follow `labels`.
        merged_labels: The variants of each label that is written in more than one way.
        has_holdout: Whether the validation rows were held out from the training source.
        read: The row counts of each source, by split name.
        lexicon: The terms that labelled the training rows, if the task labels by lexicon.
        train_bytes: The approximate in-memory size of the training source's texts.
        languages: The number of training rows for each of the most frequent language codes.
        shards: The row count of each shard, by split name. If the training source has excess copies
            of a text, they form the split `copies`.
        class_counts: The number of rows that have each label, including unseen ones, by split name.
    """

    fields: list[str]
    labels: list[str]
    unseen_labels: list[str]
    merged_labels: list[list[str]]
    has_holdout: bool = msgspec.field(name="held_out")
    read: dict[str, ReadCounts]
    lexicon: list[str] | None = None
    train_bytes: int
    languages: dict[str, int]
    shards: dict[str, list[int]]
    class_counts: dict[str, list[int]]


class RowLocation(msgspec.Struct, frozen=True, kw_only=True):
    """The file of an input row, and its line or row number in that file."""

    file: str
    position: int


class TextLengths(msgspec.Struct, frozen=True, kw_only=True):
    """Percentiles of the text length, in characters."""

    shortest: int
    median: int
    p99: int
    longest: int


class LabelLeak(msgspec.Struct, frozen=True, kw_only=True):
    """A token that almost determines the label, which suggests label leakage.

    Attributes:
        precision: The proportion of the rows with `token` that have `label`.
        recall: The proportion of the rows with `label` that contain `token`.
    """

    token: str
    label: str = msgspec.field(name="class")
    precision: float
    recall: float


class SplitCheckResult(ReadCounts, frozen=True, kw_only=True, omit_defaults=True):
    """The statistics of one split.

    `languages` and `lengths` are None if the statistics come from prepared shards.

    Attributes:
        rejection_reasons: The number of rejected rows for each reason.
        languages: The number of rows for each value of a `lang` or `language` column.
        class_counts: The number of rows for each label, in descending order.
        rows_by_label_count: In the multi-label task, the number of rows with 0, 1, ... labels.
        script_proportions: The proportion of the sampled texts in each writing system.
        duplicate_count: The number of rows whose tokens equal those of an earlier row.
        near_duplicate_count: The number of other rows that are in the group of an earlier row.
        conflicting_text_count: The number of distinct texts whose rows differ in their labels.
        conflicting_row_count: The number of rows with such a text.
        bytes_literal_proportion: The proportion of the sampled texts of the form `b'...'`.
    """

    rejection_reasons: dict[str, int] = msgspec.field(name="reasons")
    first_malformed: RowLocation | None
    languages: dict[str, int] | None = None
    lengths: TextLengths | None = None
    class_counts: dict[str, int] = msgspec.field(name="classes")
    rows_by_label_count: list[int] | None = None
    script_proportions: dict[str, float] = msgspec.field(name="scripts")
    label_leaks: list[LabelLeak] = msgspec.field(name="giveaways")
    duplicate_count: int = msgspec.field(name="repeats")
    near_duplicate_count: int = msgspec.field(name="near_duplicates")
    conflicting_text_count: int = msgspec.field(name="conflicting_texts")
    conflicting_row_count: int = msgspec.field(name="conflicting_rows")
    bytes_literal_proportion: float = msgspec.field(default=0.0, name="bytes_literals")


class SplitOverlap(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The number of rows of `split_name` whose text also occurs in `other_split_name`.

    Attributes:
        near_duplicate_count: The number of other rows that have a near-duplicate there. It is 0 if
            the statistics come from prepared shards, and a source has more than one shard.
    """

    split_name: str = msgspec.field(name="split")
    other_split_name: str = msgspec.field(name="with")
    row_count: int = msgspec.field(name="rows")
    near_duplicate_count: int = msgspec.field(name="near_duplicates", default=0)


class DataCheckResult(msgspec.Struct, frozen=True, kw_only=True):
    """The result of `hopper check`. The label fields are those of `DataSummary`."""

    splits: dict[str, SplitCheckResult]
    labels: list[str]
    unseen_labels: list[str]
    merged_labels: list[list[str]]
    overlaps: list[SplitOverlap] = msgspec.field(name="overlap")
    warnings: list[str]
