"""Tracks which alerts of an output directory were queued, and stores the unsent messages."""

import hashlib
from collections.abc import Sequence
from email import message_from_string, policy
from email.message import EmailMessage

import msgspec
import numpy as np
import pyarrow as pa

from hopper_spark.alerting.alert_clusters import Alert, cluster_alerts
from hopper_spark.alerting.email_digest import Digest, compose_digest
from hopper_spark.alerting.outbox_state import (
    FailedMessage,
    PendingMessage,
    read_outbox_state,
    write_outbox_state,
)
from hopper_spark.errors import DamagedFileError
from hopper_spark.featurization.ngrams import hash_string_columns
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.listing import is_hidden_name
from hopper_spark.storage.parquet import read_parquet, report_damage
from hopper_spark.text.arrow_buffers import to_large_strings

FAILED_DIRECTORY = "_mail/failed"
RETRY_DIRECTORY = "_mail/retry"  # The user moves a failed message here to have it sent again.
FILE_NAME_LENGTH = 32
DAMAGED_PART_HINT = (
    "Its alerts were not mailed. Restore it, or delete it to have its input scored again."
)


class Outbox:
    """The outbox of one output directory. The caller must hold that directory's lock to save it.

    Attributes:
        state: Changes to it are in memory until `save_state` is called.
        part_errors: The error message of each part file that could not be read, by name.
    """

    def __init__(self, directory: StoragePath) -> None:
        self._directory = directory
        self.state, self._queued_keys = read_outbox_state(directory)
        self.part_errors: dict[str, str] = {}

    def save_state(self) -> None:
        write_outbox_state(self._directory, self.state, self._queued_keys)

    def get_pending_messages(self) -> list[EmailMessage]:
        return [
            message_from_string(message.content, policy=policy.default)
            for message in self.state.pending_messages
        ]

    def count_pending_alerts(self) -> int:
        """Return the number of alerts that are in an unsent message or in no message yet."""
        new_alerts = self._read_new_alerts(self._list_parts())
        return len(new_alerts) + sum(message.alert_count for message in self.state.pending_messages)

    def count_failed_alerts(self) -> int:
        return sum(message.alert_count for message in self.state.failed_messages)

    def create_digest(self, sender: str, recipients: Sequence[str]) -> Digest | None:
        """Compose a message of the new alerts, if any, and mark them as queued in memory only."""
        part_names = self._list_parts()
        alerts = self._read_new_alerts(part_names)
        clusters = cluster_alerts(alerts)
        keys = [alert.key for cluster in clusters for alert in cluster.alerts]
        self._queued_keys = np.concatenate([self._queued_keys, np.array(keys, np.uint64)])
        omitted_alert_count = len(alerts) - len(keys)
        if not omitted_alert_count:
            self.state.processed_parts = [
                name for name in part_names if name not in self.part_errors
            ]
        if not clusters:
            return None
        message = compose_digest(
            clusters,
            omitted_alert_count=omitted_alert_count,
            sender=sender,
            recipients=recipients,
            output_location=self._directory.uri,
        )
        return Digest(message=message, alert_count=len(keys))

    def queue_digest(self, sender: str, recipients: Sequence[str]) -> PendingMessage | None:
        """Store a message of the new alerts, if there are any, and return it."""
        previous_parts = self.state.processed_parts
        digest = self.create_digest(sender, recipients)
        if digest is None:
            if self.state.processed_parts != previous_parts:
                self.save_state()
            return None
        message = PendingMessage(content=digest.message.as_string(), alert_count=digest.alert_count)
        self.state.pending_messages.append(message)
        self.save_state()
        return message

    def replace_message(
        self, message: PendingMessage, replacements: Sequence[PendingMessage]
    ) -> None:
        """Put `replacements` at the position of `message` in the queue, and save the state."""
        index = self.state.pending_messages.index(message)
        self.state.pending_messages[index : index + 1] = replacements
        self.save_state()

    def store_failed_message(self, message: PendingMessage, settings_digest: str) -> StoragePath:
        """Write `message` to a file and return its path. It is recorded in memory only."""
        content = message.content.encode()
        file_name = f"{hashlib.sha256(content).hexdigest()[:FILE_NAME_LENGTH]}.eml"
        path = self._directory / FAILED_DIRECTORY / file_name
        path.write_bytes(content, durable=True)
        self.state.failed_messages.append(
            FailedMessage(
                file_name=file_name,
                alert_count=message.alert_count,
                finished_recipients=message.finished_recipients,
                settings_digest=settings_digest,
            )
        )
        return path

    def requeue_failed_messages(self, settings_digest: str) -> None:
        """Queue each failed message that is in `RETRY_DIRECTORY` or failed with other settings.

        A failed message whose file was deleted is dropped.
        """
        if not self.state.failed_messages:
            return
        failed_names = set((self._directory / FAILED_DIRECTORY).list_names())
        retry_names = set((self._directory / RETRY_DIRECTORY).list_names())
        retained_messages = []
        requeued_paths = []
        for message in self.state.failed_messages:
            if message.file_name in retry_names:
                path = self._directory / RETRY_DIRECTORY / message.file_name
            elif message.file_name not in failed_names:
                continue
            elif message.settings_digest != settings_digest:
                path = self._directory / FAILED_DIRECTORY / message.file_name
            else:
                retained_messages.append(message)
                continue
            requeued_paths.append(path)
            self.state.pending_messages.append(
                PendingMessage(
                    content=path.read_buffer().to_pybytes().decode(errors="replace"),
                    alert_count=message.alert_count,
                    finished_recipients=message.finished_recipients,
                )
            )
        if retained_messages != self.state.failed_messages:
            self.state.failed_messages = retained_messages
            self.save_state()
        for path in requeued_paths:
            path.delete()

    def _list_parts(self) -> list[str]:
        names = self._directory.list_names()
        return [name for name in names if name.endswith(".parquet") and not is_hidden_name(name)]

    def _read_new_alerts(self, part_names: Sequence[str]) -> list[Alert]:
        """Return the alerts in `part_names` that have not been queued, and set `part_errors`."""
        self.part_errors = {}
        alerts_by_key: dict[int, Alert] = {}
        for name in sorted(set(part_names).difference(self.state.processed_parts)):
            try:
                with report_damage(self._directory / name, DAMAGED_PART_HINT):
                    alerts = self._read_part(name)
            except DamagedFileError as error:
                self.part_errors[name] = str(error)
            else:
                alerts_by_key.update((alert.key, alert) for alert in alerts)
        return list(alerts_by_key.values())

    def _read_part(self, name: str) -> list[Alert]:
        """Return the alerts in the part file `name` that have not been queued.

        Alerts are identified by a hash of `id` and `text`, because a scoring job copies the rows
        of a part to a new part when it replaces some of them.
        """
        table = read_parquet(self._directory / name, ["id", "text", "names", "risk"])
        if not len(table):
            return []
        columns = [to_large_strings(table[column]).fill_null("") for column in ("id", "text")]
        keys = hash_string_columns(columns)
        is_new = ~np.isin(keys, self._queued_keys)
        rows = table.append_column("key", pa.array(keys)).filter(is_new).to_pylist()
        return msgspec.convert(rows, list[Alert])
