"""Tasks: what a label is, and how class scores become predictions and metrics.

`base` defines the `Task` interface, which `multiclass`, `multilabel` and `detection` implement.
`lookup` finds the task of a stored bundle. The other modules hold the tasks' arithmetic.
"""
