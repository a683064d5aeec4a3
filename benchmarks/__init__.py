"""Speed, accuracy and fault-recovery benchmarks. docs/benchmarks.md has their results.

Commands, each run as `python -m benchmarks.NAME`:
    __main__: Hopper against Spark ML, NLTK, scikit-learn and fastText (`python -m benchmarks`).
    accuracy, recipes, submissions: Test scores on public data sets.
    faults: Recovery from killed processes, a full disk and a corrupt file.
    gpu, nets: The neural models.
    incremental: The cost of exactly-once scoring, with a small and a large history.
    interfaces, models, reading, scale, text, warning: The speed of one part of Hopper.
    multilabel: Multi-label speed and accuracy, against scikit-learn.
    releases: This checkout against another checkout of Hopper.

Supporting modules:
    arguments, harness: Command-line parsing, and the measurement of a function in a new process.
    hopper_cases, peer_cases: The two sides of each case of `python -m benchmarks`.
    inputs, workloads, sklearn_features: Input data, and the features of the scikit-learn peers.
    baseline_programs, release_probe: Programs that `interfaces` and `releases` start.
"""
