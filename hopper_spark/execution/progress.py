"""Progress on standard error: live bars on a terminal, and plain lines elsewhere."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from hopper_spark.text.quoting import escape_control_characters

STATUS_INTERVAL_SECONDS = 15  # Between the status lines of a step, when there is no terminal.

logger = logging.getLogger("hopper")


class Progress:
    """Reports the steps of a job. Live bars are drawn only while it is used as a context manager.

    Attributes:
        is_live: Whether standard error is a terminal, on which bars can be redrawn.
        bars: The display that holds one bar for each running step.
    """

    def __init__(self, quiet: bool = False) -> None:
        # `hopper predict` reports no progress, and should not pay for importing rich.
        from rich import progress as rich_progress
        from rich.console import Console

        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False
        )
        self.is_live = self._console.is_terminal
        self.bars = rich_progress.Progress(
            rich_progress.TextColumn("{task.description}", markup=False),
            rich_progress.BarColumn(),
            rich_progress.TaskProgressColumn(),
            rich_progress.TimeElapsedColumn(),
            rich_progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not self.is_live,
        )

    def __enter__(self) -> Self:
        self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_live:
            self.bars.stop()

    def log_message(self, line: str) -> None:
        """Write `line` to the log and, unless quiet, to standard error."""
        line = escape_control_characters(line)
        logger.info(line)
        self._console.print(line, soft_wrap=True)

    @contextmanager
    def track_step(self, title: str | None, total: int = 0) -> Iterator[ProgressStep]:
        """Show a step while the context is open, and log its duration if it succeeds.

        Args:
            title: The name of the step. A step without a title is not shown.
            total: The number of units of work, or 0 if it is unknown.
        """
        step = ProgressStep(self, title, total)
        try:
            yield step
        finally:
            self.bars.remove_task(step.bar_id)
        if title:
            self.log_message(f"{title}: done in {time.monotonic() - step.start_time:.1f} s")


class ProgressStep:
    """One running step of a job."""

    def __init__(self, progress: Progress, title: str | None, total: int) -> None:
        self._progress = progress
        self._title = title
        self._total = total
        description = escape_control_characters(title or "")
        self.bar_id = progress.bars.add_task(description, total=total or None, visible=bool(title))
        self.start_time = time.monotonic()
        self._last_status_time = self.start_time

    def advance_to(self, completed_count: int) -> None:
        """Record that `completed_count` units of work are complete."""
        self._progress.bars.update(self.bar_id, completed=completed_count)
        if not self._title or self._progress.is_live:
            return
        current_time = time.monotonic()
        if current_time - self._last_status_time > STATUS_INTERVAL_SECONDS:
            self._last_status_time = current_time
            status = self._format_status(completed_count, current_time - self.start_time)
            self._progress.log_message(f"{self._title}: {status}")

    def _format_status(self, completed_count: int, elapsed_seconds: float) -> str:
        if not self._total:
            return f"running for {elapsed_seconds:.0f} s"
        status = f"{completed_count} of {self._total}"
        if 0 < completed_count < self._total:
            remaining_seconds = elapsed_seconds * (self._total - completed_count) / completed_count
            status += f", at most {remaining_seconds:.0f} s left"
        return status
