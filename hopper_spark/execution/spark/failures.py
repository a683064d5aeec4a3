"""Reduces the error of a failed Spark job to its root cause."""

import re

from hopper_spark.text.quoting import redact_quoted_values

MAX_CAUSE_LENGTH = 400
EXCEPTION_LINE = re.compile(r"^(?:Caused by: |: )?([\w.]+(?:Error|Exception): .+)$", re.MULTILINE)


def describe_root_cause(error: Exception) -> str:
    """Return one sentence for `error`, whose text contains Java and Python stack traces."""
    error_text = str(error)
    if "No module named 'hopper_spark'" in error_text:
        return (
            "the executors' Python lacks Hopper. Send it with `hopper pack`, "
            "or point PYSPARK_PYTHON at a Python that has it."
        )
    exception_lines: list[str] = EXCEPTION_LINE.findall(error_text)
    cause = exception_lines[-1] if exception_lines else error_text.strip().partition("\n")[0]
    return redact_quoted_values(cause)[:MAX_CAUSE_LENGTH].rstrip(".") + "."
