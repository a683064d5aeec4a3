"""Measure the peak memory of scoring extreme inputs: python -m benchmarks.input_memory [CASE]..."""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.arguments import add_selection_argument

MAX_PEAK_BYTES = 1.5e9
TRAINING_PATH = Path(__file__).parents[1] / "sample" / "tweets.csv"
HOPPER_COMMAND = (sys.executable, "-m", "hopper_spark")
SENTENCE = "my order is late again and nobody answers "


class Case(NamedTuple):
    """An input file, and the exit status with which `hopper score --max-rejected 1` ends."""

    file_name: str
    write_input: Callable[[Path], object]
    expected_status: int = 0


def write_json_array(byte_count: int, path: Path) -> None:
    with path.open("w") as file:
        written_count = file.write("[")
        row_id = 0
        while written_count < byte_count:
            written_count += file.write(f'{{"id": {row_id}, "text": "{SENTENCE * 2}{row_id}"}},')
            row_id += 1
        file.write('{"text": "thanks"}]')


def write_blank_lines(path: Path) -> None:
    path.write_bytes(gzip.compress(b"\n" * 5_000_000 + b"thanks\n"))


def write_repeated_text(row_count: int, text_bytes: int, path: Path) -> None:
    """Write one short text and `row_count` long ones, as a dictionary-encoded string column."""
    dictionary = ["thanks", SENTENCE * (text_bytes // len(SENTENCE))]
    texts = pa.DictionaryArray.from_arrays([0] + [1] * row_count, dictionary)
    pq.write_table(
        pa.table({"text": texts}),
        path,
        compression="zstd",
        dictionary_pagesize_limit=2 * text_bytes,
        store_schema=False,
        write_statistics=False,
    )


def write_long_line(path: Path) -> None:
    path.write_text(f"thanks\n{'x' * 18_000_000}\n")


def write_workbook(row_count: int, path: Path) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(["id", "text"])
    for row_id in range(row_count):
        sheet.append([row_id, f"{SENTENCE * 2}{row_id}"])
    workbook.save(path)


CASES = {
    "json_200mb": Case("a.json", partial(write_json_array, 200_000_000)),
    "json_990mb": Case("a.json", partial(write_json_array, 990_000_000)),
    "blank_lines": Case("a.txt.gz", write_blank_lines),
    "parquet_1.2mb": Case("a.parquet", partial(write_repeated_text, 3_000, 1_200_000)),
    "parquet_0.9mb": Case("a.parquet", partial(write_repeated_text, 2_000, 900_000)),
    "workbook": Case("a.xlsx", partial(write_workbook, 200_000)),
    "long_line": Case("a.txt", write_long_line, expected_status=2),
}


def train_model(directory: Path) -> Path:
    config_path = directory / "config.yaml"
    config = {"data": {"train": str(TRAINING_PATH)}, "models": {"svm": {"type": "fast_svm"}}}
    config_path.write_text(json.dumps(config))
    run_directory = directory / "run"
    arguments = ["train", str(config_path), "--out", str(run_directory), "--quiet"]
    subprocess.run([*HOPPER_COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)
    return run_directory


def measure_case(name: str, model_path: Path, directory: Path) -> bool:
    """Print the case's figures. Return whether it had the expected status and bounded memory."""
    case = CASES[name]
    input_path = directory / case.file_name
    output_directory = directory / "scored"
    case.write_input(input_path)
    arguments = [
        *("score", "--model", str(model_path), "--executor", "in_process", "--quiet"),
        *("--input", str(input_path), "--output", str(output_directory), "--max-rejected", "1"),
    ]
    start_time = time.perf_counter()
    with subprocess.Popen([*HOPPER_COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        _, wait_status, usage = os.wait4(process.pid, 0)
    status = os.waitstatus_to_exitcode(wait_status)
    peak_bytes = usage.ru_maxrss * 1024  # Linux reports kibibytes.
    rejected_bytes = sum(path.stat().st_size for path in output_directory.glob("_rejected/*"))
    print(
        f"{name}: input {input_path.stat().st_size:,} bytes, status {status}, "
        f"{time.perf_counter() - start_time:.0f} s, peak memory {peak_bytes / 1e9:.2f} GB, "
        f"_rejected/ {rejected_bytes / 1e6:.1f} MB",
        flush=True,
    )
    return status == case.expected_status and peak_bytes < MAX_PEAK_BYTES


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.input_memory", description=__doc__)
    add_selection_argument(parser, "cases", CASES)
    options = parser.parse_args()
    failed_names = []
    with tempfile.TemporaryDirectory() as model_directory:
        model_path = train_model(Path(model_directory))
        for name in options.cases or CASES:
            with tempfile.TemporaryDirectory() as directory:
                if not measure_case(name, model_path, Path(directory)):
                    failed_names.append(name)
    if failed_names:
        sys.exit(f"Unexpected status, or peak memory of 1.5 GB or more: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
