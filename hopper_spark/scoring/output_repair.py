"""Plans the recovery from part files that were lost from an output, or added to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from hopper_spark.errors import UserError
from hopper_spark.scoring.incremental.id_hash import NO_ID
from hopper_spark.scoring.incremental.id_index import read_scored_id_keys
from hopper_spark.scoring.incremental.key_store import KeyStore
from hopper_spark.scoring.incremental.ledger import Ledger, read_ledger
from hopper_spark.scoring.incremental.plan import ScoringPlan
from hopper_spark.scoring.incremental.planner import summarize_uris
from hopper_spark.scoring.incremental.row_keys import NO_KEYS
from hopper_spark.scoring.sinks.base import OutputDamage, Sink


@dataclass(frozen=True, kw_only=True)
class OutputRepair:
    """The damage of one output.

    Attributes:
        location: The output, as messages name it.
        damaged_input_ids: The inputs that had rows in a missing part.
        lost_input_ids: Those of them none of whose scored rows remain.
    """

    location: str
    damage: OutputDamage = field(
        default_factory=lambda: OutputDamage(missing_parts={}, foreign_parts=[])
    )
    damaged_input_ids: frozenset[int] = frozenset()
    lost_input_ids: frozenset[int] = frozenset()

    def mark_stale_inputs(self, ledger: Ledger) -> Ledger:
        """Return a ledger in which every file that may hold a lost row is scored again."""
        if not self.damage.missing_parts:
            return ledger
        input_ids = self.damaged_input_ids.union(ledger.get_dependent_input_ids())
        return ledger.with_stale_inputs(input_ids)

    def forget_lost_inputs(self, plan: ScoringPlan) -> set[int]:
        """Drop the lost inputs that are not listed, and return all damaged ones that are not."""
        input_ids = set(plan.get_unlisted_input_ids().tolist()) & self.damaged_input_ids
        plan.replaced_input_ids |= self.lost_input_ids & input_ids
        return input_ids

    def report_lost_rows(self, plan: ScoringPlan, unrecovered_input_ids: set[int]) -> None:
        """Add each missing part that held rows of those inputs to `plan.failed_files`."""
        for name, input_ids in self.damage.missing_parts.items():
            entries = plan.ledger.get_entries(unrecovered_input_ids.intersection(input_ids))
            if entries:
                plan.failed_files[f"{self.location}/{name}"] = (
                    f"{self.location}/{name} is missing or empty. It held rows of "
                    f"{summarize_uris([entry.uri for entry in entries])}, which this job does not "
                    "read. To score them again, put those files in the input, or pass --rescore "
                    "with a file that contains them."
                )

    def forget_lost_rows(self, plan: ScoringPlan, sink: Sink, input_ids: set[int]) -> None:
        """Remove the ids that those of `input_ids` with remaining rows have lost from the index."""
        partly_lost_ids = sorted(input_ids - plan.replaced_input_ids)
        if not partly_lost_ids:
            return
        ledger = plan.ledger.without_files(self.damage.missing_parts)
        store = KeyStore(ledger=ledger, state_directory=sink.state_directory)
        for input_id, rows in zip(partly_lost_ids, store.read_keys(partly_lost_ids), strict=True):
            remaining_id_keys = np.concatenate([NO_KEYS, *read_scored_id_keys(store, [input_id])])
            lost_id_keys = np.setdiff1d(rows.id_keys[rows.id_keys != NO_ID], remaining_id_keys)
            corrected_id_keys = plan.corrected_id_keys.get(input_id, NO_KEYS)
            plan.corrected_id_keys[input_id] = np.union1d(corrected_id_keys, lost_id_keys)
        # This job still skipped those rows in the other files, so the next one reads them again.
        plan.ledger = plan.ledger.with_stale_inputs(plan.ledger.get_dependent_input_ids())

    def require_no_foreign_parts(self) -> None:
        """Raise `UserError` if a file that the ledger does not describe may hold scored rows."""
        if self.damage.foreign_parts:
            raise _create_foreign_part_error(self.location, self.damage.foreign_parts)


def inspect_output(sink: Sink, ledger: Ledger, *, knows_all_parts: bool) -> OutputRepair:
    """Compare the published files with `ledger`.

    Args:
        sink: The open output.
        ledger: Its ledger.
        knows_all_parts: False if entries expire, in which case unknown parts are expected.

    Raises:
        UserError: Parts are missing and others are unknown, as after a compaction of the output.
    """
    damage = sink.verify_output(ledger)
    foreign_parts = [
        name for name in damage.foreign_parts if knows_all_parts or name in damage.missing_parts
    ]
    if foreign_parts and damage.missing_parts:
        raise _create_foreign_part_error(sink.location, foreign_parts)
    damaged_input_ids = frozenset(chain.from_iterable(damage.missing_parts.values()))
    lost_input_ids = set(damaged_input_ids)
    if lost_input_ids:
        for name, part in ledger.get_parts().items():
            if name not in damage.missing_parts:
                lost_input_ids.difference_update(part.input_ids)
    return OutputRepair(
        location=sink.location,
        damage=OutputDamage(missing_parts=damage.missing_parts, foreign_parts=foreign_parts),
        damaged_input_ids=damaged_input_ids,
        lost_input_ids=frozenset(lost_input_ids),
    )


def require_replaceable_output(sink: Sink) -> None:
    """Raise `UserError` if parts were renamed or compacted, so that `overwrite` would miss them."""
    damage = sink.verify_output(read_ledger(sink.state_directory))
    remaining_names = sorted(set(damage.foreign_parts) - set(sink.list_parts()))
    if damage.missing_parts and remaining_names:
        raise _create_foreign_part_error(sink.location, remaining_names)


def _create_foreign_part_error(location: str, names: Sequence[str]) -> UserError:
    return UserError(
        f"{location} holds {summarize_uris(names)}, which Hopper did not write in that form, so "
        "this job could repeat rows. Restore the original files, or move those files to another "
        "directory and keep them: the next job scores any missing rows again if their input exists."
    )
