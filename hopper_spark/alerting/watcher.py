"""The loop of `hopper watch`. Each poll scores the new input and sends the pending alerts."""

import glob
import sys
import time
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from hopper_spark.alerting.alert_selector import AlertSelector
from hopper_spark.alerting.delivery import Delivery
from hopper_spark.alerting.email_digest import format_for_terminal
from hopper_spark.alerting.outbox import Outbox
from hopper_spark.alerting.results import WatchResult
from hopper_spark.alerting.smtp_client import SmtpClient
from hopper_spark.alerting.stdin_spool import StdinSpool
from hopper_spark.config.scoring import ScoreSettings
from hopper_spark.config.watch import WatchSettings
from hopper_spark.errors import HopperError, UserError
from hopper_spark.execution.options import ExecutionOptions
from hopper_spark.execution.progress import Progress
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.bundle_store import (
    read_manifest,
    read_trusted_bundle,
    resolve_bundle_directory,
)
from hopper_spark.inference.predictor import get_output_schema
from hopper_spark.scoring.job import score_input
from hopper_spark.scoring.policy import ScoringPolicy
from hopper_spark.scoring.results import ScoringResult
from hopper_spark.settings.data import Source
from hopper_spark.storage.directory_marker import claim_directory
from hopper_spark.storage.filesystem import StoragePath, resolve_path
from hopper_spark.storage.lock import DEFAULT_LOCK_TIMEOUT, DirectoryLock
from hopper_spark.storage.readers.input_planning import resolve_locations
from hopper_spark.tasks.lexicon_labels import ALERT

STDIN_PATH = "-"
SPOOL_DIRECTORY = "_piped"
PLACEHOLDER_ADDRESS = "nobody@example.invalid"  # For a dry run without `mail` settings.
MAX_REPORTED_FILES = 5
WATCH_POLICY = ScoringPolicy(
    check_input_overlap=False,  # The watcher checks once, and its spool is within the output.
    record_idle_runs=False,  # A record for each poll would fill the directory.
    reject_undecodable_rows=True,  # One bad byte must not delay the alerts of other lines.
    max_deleted_inputs=10_000,  # A feed adds files indefinitely.
    max_relative_cost=1,  # Few rows contain a watched name, so matching dominates the time.
)


def run_watcher(
    settings: WatchSettings,
    options: ExecutionOptions,
    *,
    follow: bool,
    dry_run: bool,
    trust_pipeline: bool,
) -> WatchResult:
    """Poll once, or repeatedly until piped input ends or, with `follow`, until interrupted.

    Args:
        settings: The `watch` section, in which `model`, `input` and `output` must be set.
        options: Where the scoring jobs run.
        follow: Whether to poll files every `settings.interval` seconds.
        dry_run: Whether to print the messages instead of sending them. Their alerts stay pending.
        trust_pipeline: Whether the model, and any later version, may have a Spark NLP pipeline.

    Raises:
        HopperError: The last poll failed. Errors of earlier polls are logged, and the next poll
            tries again.
    """
    watcher = Watcher(settings, options, dry_run=dry_run, trust_pipeline=trust_pipeline)
    if watcher.is_piped:
        _watch_stdin(watcher, settings.interval)
    else:
        while follow:
            time.sleep(watcher.poll_and_log_errors(settings.interval, spool=None))
        watcher.poll_once(spool=None)
    return watcher.get_result()


def _watch_stdin(watcher: Watcher, interval: float) -> None:
    directory = watcher.output_directory / SPOOL_DIRECTORY
    with DirectoryLock(directory, 0, watcher.log_message):
        spool = StdinSpool(directory / "lines", sys.stdin.fileno())
        delay = interval
        while not spool.end_of_input.wait(delay):
            delay = watcher.poll_and_log_errors(interval, spool=spool)
        watcher.poll_once(spool=spool)
    if spool.error_message:
        raise HopperError(f"Cannot store the piped input: {spool.error_message}.")


class Watcher:
    """The state that persists between polls. The constructor validates all settings."""

    def __init__(
        self,
        settings: WatchSettings,
        options: ExecutionOptions,
        *,
        dry_run: bool,
        trust_pipeline: bool,
    ) -> None:
        assert settings.model and settings.output and settings.input
        self.output_directory = resolve_path(settings.output, options.storage)
        self.log_message = Progress(options.quiet).log_message
        self.is_piped = settings.input.path == (STDIN_PATH,)
        self._options = options
        self._mail_settings = settings.mail
        self._selector = AlertSelector(settings.names)
        self._model_path = resolve_path(settings.model, options.storage)
        self._read_bundle = partial(read_trusted_bundle, trust_pipeline=trust_pipeline)
        self._bundle = self._read_detector(resolve_bundle_directory(self._model_path))
        self._smtp_client = SmtpClient(settings.mail) if settings.mail and not dry_run else None
        self._source = self._apply_source_defaults(settings.input)
        self._bundle.resolve_text_columns(self._source.text)
        input_paths = [] if self.is_piped else self._resolve_input_paths()
        claim_directory(self.output_directory, "scores", input_paths)
        # A dry run keeps one outbox in memory and never saves it.
        self._dry_run_outbox = Outbox(self.output_directory) if dry_run else None
        if self._dry_run_outbox:
            for message in self._dry_run_outbox.get_pending_messages():
                print(format_for_terminal(message), flush=True)
        self._totals = WatchResult(
            output_directory=self.output_directory.uri,
            input_row_count=0,
            rejected_count=0,
            matched_count=0,
            alert_count=0,
            sent_message_count=0,
            pending_alert_count=None,
            failed_alert_count=None,
        )
        self._logged_errors: set[str] = set()

    def poll_once(self, *, spool: StdinSpool | None) -> None:
        """Score the new input, and then send the stored alerts, even if scoring failed.

        Raises:
            UserError: Some files failed. All other files were scored.
            HopperError: Scoring or sending failed.
        """
        errors = self._run_poll(spool)
        if len(errors) == 1:
            raise errors[0]
        if errors:
            error_type = UserError if isinstance(errors[-1], UserError) else HopperError
            raise error_type("\n".join(map(str, errors)))

    def poll_and_log_errors(self, interval: float, *, spool: StdinSpool | None) -> float:
        """Poll once, and return the number of seconds until the next poll is due.

        An error that the previous poll had too is not logged again.
        """
        start_time = time.monotonic()
        messages = [str(error) for error in self._run_poll(spool)]
        for message in messages:
            if message not in self._logged_errors:
                Progress().log_message(f"hopper: {message}")  # This ignores `quiet`.
        self._logged_errors = set(messages)
        return max(start_time + interval - time.monotonic(), 0)

    def get_result(self) -> WatchResult:
        if self._mail_settings is None:
            return self._totals
        outbox = Outbox(self.output_directory)
        return msgspec.structs.replace(
            self._totals,
            pending_alert_count=outbox.count_pending_alerts(),
            failed_alert_count=outbox.count_failed_alerts(),
        )

    def _run_poll(self, spool: StdinSpool | None) -> list[Exception]:
        """Score and send, and return the error of each of these steps that failed."""
        errors: list[Exception] = []
        try:
            if spool:
                self._score_spool(spool)
            else:
                self._score_feed()
        except (HopperError, OSError) as error:
            errors.append(error)
        try:
            self._send_alerts()
        except (HopperError, OSError) as error:
            errors.append(error)
        return errors

    def _apply_source_defaults(self, source: Source) -> Source:
        if "text" in source.model_fields_set:
            return source
        text_columns = ("text",) if self.is_piped else tuple(self._bundle.manifest.fields)
        return source.model_copy(update={"text": text_columns})

    def _resolve_input_paths(self) -> list[StoragePath]:
        """A glob may match nothing yet, but a missing path without wildcards is an error."""
        locations = self._source.path or ()
        if not any(map(glob.has_magic, locations)):
            return resolve_locations(self._source, self._options.storage)
        patterns = [resolve_path(location, self._options.storage) for location in locations]
        return [path for pattern in patterns for path in pattern.expand_glob()]

    def _score_feed(self) -> None:
        self._resolve_input_paths()  # Raises if a directory has disappeared.
        # The job receives the globs unexpanded, because it never skips a file that is named.
        patterns = [resolve_path(path, self._options.storage) for path in self._source.path or ()]
        patterns = [
            pattern
            for pattern in patterns
            if any(path.list_files() for path in pattern.expand_glob())
        ]
        if patterns and (failed_files := self._score_paths(patterns).failed_files):
            raise UserError(self._recover_valid_rows(failed_files))

    def _score_spool(self, spool: StdinSpool) -> None:
        paths = spool.collect_files()
        if not paths:
            return
        result = self._score_paths(paths)
        failed_files = result.failed_files
        message = self._recover_valid_rows(failed_files) if failed_files else None
        unread_directory = self.output_directory / SPOOL_DIRECTORY / "unread"
        for path in paths:
            if path.uri in failed_files:
                path.move_to(unread_directory / path.name)
            elif path.uri not in (result.deferred_files or ()):
                path.delete()
        if message:
            raise UserError(f"{message} Piped lines are kept in {unread_directory}.")

    def _recover_valid_rows(self, failed_files: Mapping[str, str]) -> str:
        """Score the valid rows of `failed_files`, and return a message that reports the files.

        Rejected rows must not delay the alerts of other rows, unless the user set `max_rejected`.
        """
        paths = [StoragePath(uri, self._options.storage) for uri in failed_files]
        input_paths = [path for path in paths if path.is_file()]
        recovered_uris: set[str] = set()
        if input_paths and "max_rejected" not in self._source.model_fields_set:
            result = self._score_paths(input_paths, max_rejected=1.0)
            recovered_uris = {path.uri for path in input_paths}.difference(
                result.failed_files, result.deferred_files or ()
            )
        return _describe_failed_files(failed_files, recovered_count=len(recovered_uris))

    def _read_detector(self, bundle_directory: StoragePath) -> Bundle:
        bundle = self._read_bundle(bundle_directory)
        if "risk" not in get_output_schema(bundle).names:
            raise UserError(
                f"`watch.model` must be a detector, but {self._model_path} is a classifier. "
                "Train one from a config with a `lexicon`."
            )
        return bundle

    def _score_paths(self, paths: Sequence[StoragePath], **overrides: object) -> ScoringResult:
        # A promoted name may refer to a new version.
        bundle_directory = resolve_bundle_directory(self._model_path)
        if read_manifest(bundle_directory).checksum != self._bundle.checksum:
            self._bundle = self._read_detector(bundle_directory)
        result = score_input(
            {"": self._bundle},
            self._source.model_copy(update={"path": tuple(map(str, paths)), **overrides}),
            self.output_directory,
            ScoreSettings(incremental=True),
            self._options,
            policy=WATCH_POLICY,
            row_selector=self._selector,
        )
        matched_count = sum(result.label_counts.values())
        alert_count = result.label_counts.get(ALERT, 0)
        self._totals = msgspec.structs.replace(
            self._totals,
            input_row_count=self._totals.input_row_count + result.input_row_count,
            rejected_count=self._totals.rejected_count + result.rejected_count,
            matched_count=self._totals.matched_count + matched_count,
            alert_count=self._totals.alert_count + alert_count,
        )
        if result.input_row_count:
            self.log_message(
                f"{result.input_row_count:,} new rows ({result.rejected_count:,} rejected), "
                f"{matched_count:,} with a watched name, {alert_count:,} alerts"
            )
        return result

    def _send_alerts(self) -> None:
        mail = self._mail_settings
        with DirectoryLock(self.output_directory, DEFAULT_LOCK_TIMEOUT, self.log_message):
            if self._dry_run_outbox:
                sender = mail.sender if mail else PLACEHOLDER_ADDRESS
                recipients = mail.to if mail else (PLACEHOLDER_ADDRESS,)
                if digest := self._dry_run_outbox.create_digest(sender, recipients):
                    print(format_for_terminal(digest.message), flush=True)
            elif mail and self._smtp_client:
                delivery = Delivery(Outbox(self.output_directory), self._smtp_client, mail)
                try:
                    delivery.send_messages(self.log_message)
                finally:
                    sent_count = self._totals.sent_message_count + delivery.sent_count
                    self._totals = msgspec.structs.replace(
                        self._totals, sent_message_count=sent_count
                    )


def _describe_failed_files(failed_files: Mapping[str, str], *, recovered_count: int) -> str:
    sentences = [failed_files[uri] for uri in sorted(failed_files)[:MAX_REPORTED_FILES]]
    if recovered_count:
        sentences.append(f"Files of which only the valid rows were scored: {recovered_count:,}.")
    if unread_count := len(failed_files) - recovered_count:
        sentences.append(f"Files left unread: {unread_count:,}; all others were scored.")
    return " ".join(sentences)
