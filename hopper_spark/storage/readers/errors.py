"""Attribution of read errors to the input file that caused them."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from hopper_spark.errors import InputFileError, UserError
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.text.quoting import describe_error


@contextmanager
def attribute_errors_to(path: StoragePath | str) -> Iterator[None]:
    """Re-raise user, I/O and Arrow errors as an `InputFileError` that names `path`."""
    try:
        yield
    except InputFileError:
        raise
    except UserError as error:
        raise InputFileError(str(path), f"{path}: {error}") from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputFileError(
            str(path),
            f"{path} cannot be read: {describe_error(error).strip().rstrip('.')}. "
            "Check that it is complete and readable, and that `format` is correct.",
        ) from None
