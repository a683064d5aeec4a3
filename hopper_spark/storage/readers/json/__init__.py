"""JSON Lines files and JSON documents.

- `reader`: batches of rows.
- `columns`: conversion of the rows' fields to columns.
- `single_object`: the rows of a file that is one object.
- `parsing`: decoding of a file into JSON values.
- `document`, `structure`: division of an array into its items, and the depth of a row.
- `field_paths`: access to fields by dotted name.
"""
