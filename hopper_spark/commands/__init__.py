"""The workflows behind the commands that neither train nor score in bulk. One module for each.

- init_config: writes a starter config from a file's columns.
- check_data: reports what a config's data contains, and what is wrong with it.
- check_environment: tests Spark, the kernel cache and each optional dependency.
- fetch_dataset: downloads a public data set. checksums.txt lists the files.
- evaluate_model: computes a saved model's metrics on labelled files.
- promote_model: copies a bundle to a stable name, optionally after comparing it.
- write_submission: writes one predicted label for each input row.
- clean_run: deletes a run's copies of the data.
- pack_environment: archives Hopper and its dependencies for executors.

Three modules support them: column_inference (for init_config), labelled_predictions (for
evaluate_model and promote_model) and split_statistics (for check_data).
"""
