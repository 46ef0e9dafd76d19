"""The table reader, shared by training data and samples.

`paths` expands directories. Each file passes through `source` (rows of text), `layout` (header and
footer detection), `sheet` (columns) and `numbers` (parsing), and `joining` concatenates the files.
Then `roles` selects the columns, with `label_column` and `metadata_columns`; `labels` maps the
label column to classes; and `recordings` derives the groups and the clock.
"""

from knnlet.tables.table import Table

__all__ = ["Table"]
