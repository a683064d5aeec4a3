"""Bulk scoring of files, tables and DataFrames.

Each module imports only those listed below it.

- `job`: The driver side of `hopper score`. `dataframe`: `Model.transform`.
- `incremental_run`: The steps of an additive job. `output_repair`: Handles lost and unknown parts.
- `runner_setup`: Estimates a job's cost, and stages its models and parameters for the tasks.
- `request`: Validates a job's arguments, and checks them against the existing output.
- `passes`: Partitions the input into tasks and runs them.
- `statistics`: Merges the tasks' counts into the job's record.
- `worker`: The task that reads, predicts and writes rows. `task_input`: Its parameters and batches.
- `sinks`: Destinations of scored rows, with atomic commits.
- `incremental`: Decides which files and rows are new.
- `output_schema`: The output's columns. `quality_gates`: Checks that precede a commit.
- `policy`: The extension points for callers. `results`: The job's record.
- `portable_types`: The types of kept columns that Spark can read.
"""
