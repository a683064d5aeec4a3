"""The layouts in which other tools export their data. Each tool has one module.

- `twitter`, `label_studio`, `prodigy`, `doccano`, `hugging_face`: the knowledge of one tool.
- `registry`: the record adapters and the annotation formats that the readers apply.
- `base`: the interfaces that a tool's module implements.
- `voting`: the labels of an item on which annotators disagree.
"""
