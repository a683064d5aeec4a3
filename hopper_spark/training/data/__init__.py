"""Reads labelled rows, splits them, and stores them as shards for the later training stages.

- preparation: the `prepared` stage, which coordinates ingestion and the shuffle.
- sampling: cross-validation folds and class samples of a tokenized data set.
- validation: duplicates, overlap between splits and label leakage.
- ingestion, regrouping, shuffle: the executor tasks of the `prepared` stage, in that order.
- duplicate_groups: finds the groups of near-duplicates, for `prepare` and `check`.
- split_reader: reads a split and counts its labels, for `prepare` and `check`.
- task_resolution: the task and the label separator, where the config does not set them.
- folds, stratification: the fold of each group, with rare labels in several folds.
- holdout, timestamps: which training rows are held out for validation.
- row_hashes, file_digests: the hashes that identify duplicate texts and input files.
- dataset: the handles to prepared and tokenized data sets.
"""
