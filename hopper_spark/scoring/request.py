"""Validates the arguments of a scoring job, by themselves and against the existing output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.errors import UserError
from hopper_spark.inference.bundle import Bundle
from hopper_spark.records import to_dict
from hopper_spark.scoring import output_schema, quality_gates
from hopper_spark.scoring.incremental.ledger import (
    Ledger,
    LedgerMetadata,
    create_empty_ledger,
    read_ledger,
)
from hopper_spark.scoring.incremental.planner import summarize_uris
from hopper_spark.scoring.policy import RowSelector, ScoringPolicy
from hopper_spark.scoring.sinks.base import Sink
from hopper_spark.settings.data import Source
from hopper_spark.storage.filesystem import FileInfo


@dataclass(frozen=True, kw_only=True)
class ScoringRequest:
    """The arguments of a job, validated before its sink is opened.

    Attributes:
        has_ledger: Whether the input consists of files of rows, which a ledger can track.
    """

    bundles: Mapping[str, Bundle]
    source: Source
    settings: ScoreSettings
    policy: ScoringPolicy
    row_selector: RowSelector | None
    generated_schema: pa.Schema
    passthrough_columns: list[str]
    layout: output_schema.OutputLayout
    has_ledger: bool

    @property
    def min_confidences(self) -> list[float | None]:
        """The threshold that the job applies to each model, if any."""
        option = self.settings.min_confidence
        return [bundle.resolve_min_confidence(option) for bundle in self.bundles.values()]

    @property
    def partition_column(self) -> str | None:
        """The output column whose values name the partition directories, if there are any."""
        return output_schema.get_partition_column(self.generated_schema, self.settings.partition_by)


def create_request(
    bundles: Mapping[str, Bundle],
    source: Source,
    settings: ScoreSettings,
    *,
    policy: ScoringPolicy,
    row_selector: RowSelector | None,
) -> ScoringRequest:
    """Derive the output's columns from the arguments of `score_input`, or raise `UserError`."""
    extra_fields = row_selector.output_fields if row_selector else []
    generated_schema = output_schema.build_generated_schema(bundles, settings, extra_fields)
    passthrough_columns = output_schema.get_passthrough_columns(generated_schema, source, settings)
    quality_gates.require_drift_references(bundles, settings)
    has_ledger = bool(source.path) and source.format != "folders"
    if settings.is_additive and not has_ledger:
        raise UserError(
            "--incremental and --rescore track files of rows, so they cannot read a table or "
            "`format: folders`. Score each day's rows to a separate directory."
        )
    return ScoringRequest(
        bundles=bundles,
        source=source,
        settings=settings,
        policy=policy,
        row_selector=row_selector,
        generated_schema=generated_schema,
        passthrough_columns=passthrough_columns,
        layout=output_schema.create_layout(generated_schema, passthrough_columns, settings),
        has_ledger=has_ledger,
    )


def load_base_ledger(
    request: ScoringRequest, sink: Sink, listed_files: Sequence[FileInfo]
) -> Ledger:
    """Return the ledger that the job extends, which is empty unless the job is additive.

    Raises:
        UserError: The job would lose or repeat rows that the output contains.
    """
    ledger = read_ledger(sink.state_directory)
    if request.settings.is_additive:
        if ledger.metadata is not None:
            _require_compatible_output(request, ledger.metadata, sink.location)
        elif sink.list_parts():
            raise UserError(
                f"{sink.location} does not record which files its rows came from. Keep it for "
                "its scored rows and choose a new --output, or restore `_state` from a backup."
            )
        return ledger
    is_incremental = ledger.metadata is not None and ledger.metadata.is_incremental
    if not request.settings.overwrite and sink.list_parts():
        # An incremental output may hold rows whose input is gone.
        alternative = "" if is_incremental else " or --overwrite to replace all rows"
        raise UserError(
            f"{sink.location} already holds scored rows. Pass --incremental to add the rows of new "
            f"files{alternative}, or choose another --output."
        )
    if is_incremental:
        _require_all_inputs_listed(ledger, listed_files, sink.location)
    return create_empty_ledger()


def _require_compatible_output(
    request: ScoringRequest, metadata: LedgerMetadata, location: str
) -> None:
    _require_same_prediction_types(request.layout, metadata.layout, location)
    _require_same_thresholds(request, metadata.layout, location)
    stored_layout = msgspec.structs.replace(
        metadata.layout,
        min_confidence=request.layout.min_confidence,
        disables_abstention=request.layout.disables_abstention,
    )
    if stored_layout != request.layout:
        requested_values = to_dict(request.layout)
        differences = [
            f"{key} {stored_value} and not {requested_values[key]}"
            for key, stored_value in to_dict(stored_layout).items()
            if stored_value != requested_values[key]
        ]
        raise UserError(
            f"{location} has {', '.join(differences)}. Use the same --model names, --keep, --top "
            "and --partition-by as before, or a new --output."
        )
    if metadata.id_column and not request.source.id:
        raise UserError(
            f"The ids in {location} are from the column '{metadata.id_column}'. "
            "Pass --id with that column, or with the column that holds the ids in this input."
        )


def _require_same_prediction_types(
    layout: output_schema.OutputLayout, stored_layout: output_schema.OutputLayout, location: str
) -> None:
    """Refuse a job that would mix single labels and lists of labels in one column."""
    changed_columns = set(layout.label_list_columns) ^ set(stored_layout.label_list_columns)
    for column in sorted(changed_columns.intersection(layout.columns, stored_layout.columns)):
        stored_task, requested_task = (
            "multi-label" if column in candidate.label_list_columns else "single-label"
            for candidate in (stored_layout, layout)
        )
        raise UserError(
            f"The column '{column}' of {location} is from a {stored_task} model, and this job's "
            f"model is {requested_task}. Pass a --model of the same task as before, or choose a "
            "new --output."
        )


def _require_same_thresholds(
    request: ScoringRequest, stored_layout: output_schema.OutputLayout, location: str
) -> None:
    """Refuse a job whose models would abstain otherwise with the option of the earlier jobs."""
    if stored_layout.min_confidence is None:
        return
    stored_option = stored_layout.explicit_min_confidence
    expected_thresholds = [
        bundle.resolve_min_confidence(stored_option) or 0 for bundle in request.bundles.values()
    ]
    if expected_thresholds == [threshold or 0 for threshold in request.min_confidences]:
        return
    stored_text, requested_text = (
        "without --min-confidence" if option is None else f"with --min-confidence {option}"
        for option in (stored_option, request.settings.min_confidence)
    )
    raise UserError(
        f"{location} was scored {stored_text}, and this job runs {requested_text}. "
        "Pass the same `min_confidence` as before, or choose a new --output."
    )


def _require_all_inputs_listed(
    ledger: Ledger, listed_files: Sequence[FileInfo], location: str
) -> None:
    listed_uris = {file.canonical_uri for file in listed_files}
    unlisted_uris = [uri for uri in ledger.input_uris if uri not in listed_uris]
    if unlisted_uris:
        raise UserError(
            f"{location} was built by --incremental runs, and this one would erase the rows of "
            f"{summarize_uris(unlisted_uris)}. Pass --incremental, or choose a new --output."
        )
