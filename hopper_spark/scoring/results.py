"""The record of a scoring job: the value of `score()` and the schema of `_runs/*.json`."""

import msgspec


class DriftDistances(msgspec.Struct, frozen=True, kw_only=True):
    """Distances between the scored rows and a model's drift reference, each from 0 to 1.

    Attributes:
        labels: The distance between the distributions of predicted labels.
        words: The distance between the histograms of word ranks.
    """

    labels: float
    words: float


class ModelStatistics(msgspec.Struct, frozen=True, kw_only=True):
    """Statistics of one model's predictions.

    The last three attributes are None if no row was scored or the bundle has no drift reference.

    Attributes:
        model_checksum: The checksum of the model's bundle.
        min_confidence: The threshold that was applied: the job's option, or else the bundle's.
        abstained_count: Rows from which `min_confidence` removed a label.
        label_counts: Rows per predicted label before abstention, most frequent label first.
        label_proportions: `label_counts`, as fractions of the rows.
        no_label_count: Rows for which a multi-label model predicted no label before abstention.
        unknown_token_rate: The fraction of tokens that the training data does not contain.
        reference_unknown_token_rate: The same fraction in the drift reference.
        drift: The distances from the drift reference.
    """

    model_checksum: str = msgspec.field(name="model")
    min_confidence: float | None
    abstained_count: int = msgspec.field(name="abstained")
    label_counts: dict[str, int] = msgspec.field(name="labels")
    label_proportions: dict[str, float] = msgspec.field(name="label_shares")
    no_label_count: int = msgspec.field(name="no_label")
    unknown_token_rate: float | None
    reference_unknown_token_rate: float | None = msgspec.field(name="usual_unknown_token_rate")
    drift: DriftDistances | None


class FileCounts(msgspec.Struct, frozen=True, kw_only=True):
    """The listed input files, counted by what the job does with them."""

    new_count: int = msgspec.field(name="new")
    rescored_count: int = msgspec.field(name="scored_again")
    unchanged_count: int = msgspec.field(name="known")


class ConflictingIds(msgspec.Struct, frozen=True, kw_only=True):
    """The ids that an incremental job scored although they also occur with another text.

    Attributes:
        count: The number of such ids, summed over the files.
        examples: A few of them.
    """

    count: int = 0
    examples: list[str] = []


class ScoringResult(ModelStatistics, frozen=True, kw_only=True, omit_defaults=True):
    """The outcome of a scoring job. The inherited attributes describe its first model.

    Attributes:
        input_row_count: The sum of `scored_count` and `rejected_count`.
        filtered_count: Rows that `where` excluded.
        already_scored_count: Rows that were skipped because they were scored from another input.
        rejection_reasons: The number of rejected rows per reason.
        other_models: The statistics of the remaining models, by name.
        seconds: The duration without the executor's start-up; 0 if no input had to be read.
        error: The error message of a job that failed, or some of whose files did.
        record_path: The location of the stored copy of this record.
        start_time: The start time in ISO 8601 format.
        file_counts: None if the job failed before it compared the input with the ledger.
        deferred_files: Files that are left to a later job because they are newer than `min_age`
            or incomplete. None whenever `file_counts` is None.
        failed_files: The error message of each input file that is left to a later job, and of each
            lost part whose input is not listed, by location.
        skipped_files: The sidecar files in the input.
        missing_parts: The output files that were lost or emptied since the last job.
        foreign_parts: The data files in the output that no job wrote.
    """

    input_row_count: int = msgspec.field(name="rows_in")
    scored_count: int = msgspec.field(name="scored")
    rejected_count: int = msgspec.field(name="rejected")
    filtered_count: int = msgspec.field(name="filtered")
    already_scored_count: int = msgspec.field(name="already_scored")
    rejection_reasons: dict[str, int] = msgspec.field(name="reasons")
    other_models: dict[str, ModelStatistics]
    seconds: float
    rows_per_second: float
    failed_files: dict[str, str]
    skipped_files: list[str]
    conflicting_ids: ConflictingIds
    missing_parts: list[str]
    foreign_parts: list[str]
    error: str | None
    output_directory: str = msgspec.field(name="output")
    record_path: str = msgspec.field(name="record")
    start_time: str = msgspec.field(name="started")
    file_counts: FileCounts | None = msgspec.field(name="files", default=None)
    deferred_files: list[str] | None = msgspec.field(name="waiting", default=None)
