"""Finds, reads and writes bundle directories."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from pydantic import JsonValue

from hopper_spark.errors import DamagedFileError, UserError, suggest_choice
from hopper_spark.inference.bundle import Bundle
from hopper_spark.inference.bundle_files import BundleFile, create_damaged_bundle_error
from hopper_spark.inference.manifest import (
    BUNDLE_FORMAT,
    Manifest,
    compute_checksum,
    parse_manifest,
)
from hopper_spark.storage.filesystem import StoragePath
from hopper_spark.storage.parquet import report_damage

MANIFEST_FILE = "manifest.json"
POINTER_FILE = "current.json"  # In a promotion directory.
TRAINING_INDEX_NAME = "seen"
FILE_NAME_HASH_LENGTH = 12


class CurrentVersion(msgspec.Struct, frozen=True, kw_only=True):
    """The key of `POINTER_FILE` that names the current bundle."""

    checksum: str = msgspec.field(name="model")


class BestModel(msgspec.Struct, frozen=True, kw_only=True):
    """The key of a run's `metrics.json` that names its best bundle."""

    name: str | None = msgspec.field(name="best", default=None)


def get_version_directory(promotion_directory: StoragePath, checksum: str) -> StoragePath:
    """Return the directory in which a promoted bundle is stored."""
    return promotion_directory / "versions" / checksum


def resolve_bundle_directory(path: StoragePath) -> StoragePath:
    """Return the directory of the bundle that `path` refers to.

    Args:
        path: A bundle, a promotion directory (its current bundle), or a run (its best bundle).

    Raises:
        UserError: `path` is none of those.
        DamagedFileError: The file that names the current or the best bundle cannot be parsed.
    """
    if (path / MANIFEST_FILE).exists():
        return path
    if (path / POINTER_FILE).exists():
        hint = (
            f"Run `hopper promote --to {path}` with --rollback, or with a --model such as one of "
            f"those in {path / 'versions'}."
        )
        with report_damage(path / POINTER_FILE, hint):
            checksum = (path / POINTER_FILE).read_record(CurrentVersion).checksum
        return get_version_directory(path, checksum)
    metrics_path = path / "metrics.json"
    if metrics_path.exists():
        hint = f"Name one of the models in {path / 'models'}, or run the training again."
        with report_damage(metrics_path, hint):
            best_model_name = metrics_path.read_record(BestModel).name
        if best_model_name:
            return path / "models" / best_model_name
    hint = "Name a finished run's directory, RUN/models/NAME, or a promoted name."
    if path.parent.name == "models":
        model_names = path.parent.list_names()
        if model_names:
            hint = suggest_choice(path.name, model_names)
    raise UserError(f"There is no model at {path}. {hint}")


def read_manifest(directory: StoragePath) -> Manifest:
    """Read and verify only the manifest of the bundle in `directory`."""
    with _report_damaged_manifest(directory):
        return parse_manifest(_read_raw_manifest(directory))


def read_bundle(directory: StoragePath, suffix: str = ".parquet") -> Bundle:
    """Read the bundle in `directory`. Large tables are read and verified on first use.

    Args:
        directory: A bundle directory. See `resolve_bundle_directory`.
        suffix: The suffix with which `write_bundle` named the table files.

    Raises:
        UserError: The bundle is damaged, or its format is newer than this Hopper's.
    """
    with _report_damaged_manifest(directory):
        raw_manifest = _read_raw_manifest(directory)
        table_hashes = parse_manifest(raw_manifest).tables
    files = {
        name: BundleFile.from_path(_get_file_path(directory, name, sha256, suffix), sha256)
        for name, sha256 in table_hashes.items()
    }
    return Bundle(raw_manifest, files)


def read_trusted_bundle(directory: StoragePath, *, trust_pipeline: bool) -> Bundle:
    """Read a bundle that the user named, and that may therefore be someone else's.

    Raises:
        UserError: As in `read_bundle`; or the model, or a member of it, has a Spark NLP pipeline
            and `trust_pipeline` is not True.
    """
    bundle = read_bundle(directory)
    if trust_pipeline is not True and any(text.spark_nlp for text in bundle.text_settings):
        raise UserError(
            f"The bundle {directory} has a Spark NLP pipeline. Loading that deserializes Java "
            "objects, which can execute code. If you trust the bundle's source, pass "
            "--trust-pipeline, or `trust_pipeline=True` in Python."
        )
    return bundle


def verify_bundle(directory: StoragePath) -> None:
    """Raise UserError unless the manifest and every table, however large, are intact."""
    for name, sha256 in read_manifest(directory).tables.items():
        _require_intact_file(_get_file_path(directory, name, sha256), sha256)


def is_bundle_intact(directory: StoragePath) -> bool:
    """Return whether the manifest, every table and the training index are intact."""
    try:
        verify_bundle(directory)
        _find_training_index(directory, read_manifest(directory))
    except UserError:
        return False
    return True


def get_training_index_path(directory: StoragePath, bundle: Bundle) -> StoragePath | None:
    """Return the verified file of the bundle's training row hashes, or None if it has none.

    Raises:
        UserError: The file is missing or altered.
    """
    return _find_training_index(directory, bundle.manifest)


def write_bundle(
    bundle: Bundle,
    directory: StoragePath,
    *,
    training_index: StoragePath | None = None,
    suffix: str = ".parquet",
    link_files: bool = False,
) -> Bundle:
    """Write `bundle` to `directory`, replacing any bundle that is there.

    Table files are named by their hash and the manifest is written last, so a concurrent reader
    never combines files of two bundles. A table file that is already there and intact is reused.

    Args:
        bundle: The bundle to write.
        directory: The target directory.
        training_index: The file of training row hashes, whose SHA-256 is in the manifest.
        suffix: The suffix of the table files.
        link_files: Whether to hard-link or copy files that are already stored elsewhere, instead
            of writing their content from memory.

    Returns:
        The bundle, with files that refer to `directory`.
    """
    current_names = {MANIFEST_FILE}
    if training_index:
        sha256 = bundle.manifest.training_index_sha256
        assert sha256, "The manifest does not record the hash of the training index."
        index_path = _get_file_path(directory, TRAINING_INDEX_NAME, sha256, suffix)
        current_names.add(index_path.name)
        if not _is_file_intact(index_path, sha256):
            training_index.copy_to(index_path)
    stored_files = {}
    for name, file in bundle.files.items():
        path = _get_file_path(directory, name, file.sha256, suffix)
        current_names.add(path.name)
        _store_file(file, path, link_files)
        stored_files[name] = file.with_path(path)
    (directory / MANIFEST_FILE).write_json(bundle.raw_manifest)
    for name in directory.list_names():
        if name.endswith(suffix) and name not in current_names:
            (directory / name).delete()
    return Bundle(bundle.raw_manifest, stored_files)


def _store_file(file: BundleFile, target_path: StoragePath, link_files: bool) -> None:
    if _is_file_intact(target_path, file.sha256):
        return
    if link_files and file.path and _is_file_intact(file.path, file.sha256):
        file.path.link_or_copy_to(target_path)
    else:
        target_path.write_bytes(file.read_content())


def _get_file_path(
    directory: StoragePath, name: str, sha256: str, suffix: str = ".parquet"
) -> StoragePath:
    return directory / f"{name}-{sha256[:FILE_NAME_HASH_LENGTH]}{suffix}"


def _is_file_intact(path: StoragePath, sha256: str) -> bool:
    return path.is_file() and path.compute_sha256() == sha256


def _require_intact_file(path: StoragePath, sha256: str) -> None:
    if not _is_file_intact(path, sha256):
        raise create_damaged_bundle_error(path)


def _find_training_index(directory: StoragePath, manifest: Manifest) -> StoragePath | None:
    sha256 = manifest.training_index_sha256
    if not sha256:
        return None
    path = _get_file_path(directory, TRAINING_INDEX_NAME, sha256)
    _require_intact_file(path, sha256)
    return path


def _read_raw_manifest(directory: StoragePath) -> dict[str, JsonValue]:
    """Return the manifest's JSON after checking its format and its checksum."""
    path = directory / MANIFEST_FILE
    raw_manifest = path.read_json()
    if raw_manifest["format"] > BUNDLE_FORMAT:
        raise UserError(
            f"The bundle {directory} has format {raw_manifest['format']}, and this Hopper reads "
            f"up to {BUNDLE_FORMAT}. Upgrade Hopper."
        )
    if compute_checksum(raw_manifest) != raw_manifest["checksum"]:
        raise create_damaged_bundle_error(path)
    return dict(raw_manifest)


@contextmanager
def _report_damaged_manifest(directory: StoragePath) -> Iterator[None]:
    try:
        yield
    except (
        FileNotFoundError,
        DamagedFileError,
        ValueError,
        KeyError,
        TypeError,
        msgspec.DecodeError,
    ):
        raise create_damaged_bundle_error(directory / MANIFEST_FILE) from None
