"""Access to local and remote files, and the formats that Hopper reads and writes.

Modules, from the highest layer to the lowest:

- `lexicon`, `word_vectors`: lexicon files and pretrained word vectors.
- `readers`: the user's input files, as Arrow batches.
- `stage_cache`: the content-addressed stages of a run directory.
- `lock`, `directory_marker`: exclusive use and ownership of an output directory.
- `token_shards`, `sorted_runs`, `parquet`, `shards`: Hopper's intermediate Parquet files.
- `filesystem`: `StoragePath`, through which all file access goes.
- `compression`: decompression of a file by its suffix.
- `atomic_write`: how a file is replaced on each kind of filesystem.
- `listing`: directory listings, with the version and canonical URI of each file.
- `connections`, `locations`: the filesystem that serves a URI, and the validation of URIs.
- `s3`, `hdfs`, `local_files`: what is specific to one kind of filesystem.
- `line_splitting`: division of a byte stream at line ends.
"""
