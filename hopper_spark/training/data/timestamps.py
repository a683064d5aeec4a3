"""Converts the `holdout.time` column to split hashes, in which later times are lower."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopper_spark.errors import UserError
from hopper_spark.kernels.jit import Array
from hopper_spark.text.columns import cast_to_text
from hopper_spark.text.quoting import quote_value

NUMBER_PATTERN = r"^-?\d{1,19}(\.\d*)?$"
# For example: Mon Apr 06 22:19:45 +0000 2009
TWITTER_TIME_PATTERN = r"^\w{3} (\w{3} \d\d [\d:]{8}) \S+ (\d{4})$"
SIGN_BIT = np.uint64(1 << 63)
# A date in any order of its parts, and an optional time. Other values may be posts.
TIME_LIKE_PATTERN = r"\w{1,9}[ ./-]\w{1,9},?[ ./-]\d{2,4}(?:[ T][\d:.+-]{1,20} ?[A-Za-z]{0,4})?"


def convert_times_to_split_hashes(column: pa.Array, column_name: str) -> Array:
    """Map times to uint64 values in descending order of time.

    A missing time counts as the earliest, so its row is used for training.

    Args:
        column: Timestamps, dates, numbers, or text in ISO 8601 or Twitter's format.
        column_name: The name of the column, for error messages.

    Raises:
        UserError: A value has none of these formats.
    """
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    else:
        texts = pc.utf8_trim_whitespace(cast_to_text(column, column_name))
        times = _parse_times(texts, column_name)
    signed_times = times.fill_null(np.iinfo(np.int64).min).to_numpy()
    # Flipping the sign bit maps int64 to uint64 in order. The complement reverses that order.
    return np.asarray(~(signed_times.view(np.uint64) ^ SIGN_BIT))


def _parse_times(raw_texts: pa.Array, column_name: str) -> pa.Array:
    """Parse text as int64: numbers by their integer part, and times as microseconds."""
    import pandas as pd

    texts = pc.if_else(pc.equal(raw_texts, ""), None, raw_texts)
    if pc.all(pc.match_substring_regex(texts, NUMBER_PATTERN)).as_py():
        return pc.replace_substring_regex(texts, r"\..*", "").cast(pa.int64())
    if pc.all(pc.match_substring_regex(texts, TWITTER_TIME_PATTERN)).as_py():
        reordered = pc.replace_substring_regex(texts, TWITTER_TIME_PATTERN, r"\2 \1")
        return pc.strptime(reordered, "%Y %b %d %H:%M:%S", "us").cast(pa.int64())
    parsed = pa.array(
        pd.to_datetime(texts.to_pandas(), format="ISO8601", utc=True, errors="coerce")
    )
    if parsed.null_count > texts.null_count:
        invalid_value = texts.filter(pc.and_(parsed.is_null(), texts.is_valid()))[0].as_py()
        is_time_like = re.fullmatch(TIME_LIKE_PATTERN, invalid_value)
        quoted_value = repr(invalid_value) if is_time_like else quote_value(invalid_value)
        raise UserError(
            f"The `holdout.time` column '{column_name}' contains "
            f"{quoted_value}, which is not an unambiguous time. "
            "Write times as 2024-03-31, as 2024-03-31T08:00:00Z, or as numbers."
        )
    return parsed.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
