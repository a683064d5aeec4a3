from xml.etree import ElementTree

import numpy as np
import pytest

from hopper_spark.reporting.charts import draw_bars, merge_sparse_bins


def test_title_and_labels_are_escaped_text():
    title = '"><script>title</script>'
    labels = ["<b>bold</b> & $a^$", "<!--posts-->", "😢"]

    svg = draw_bars(title, dict.fromkeys([*labels, "null\0byte"], 1))

    # HTML declares the `xlink` prefix implicitly, and XML does not.
    root = ElementTree.fromstring(f'<html xmlns:xlink="xlink">{svg}</html>')
    assert root.find("svg").get("aria-label") == title
    assert {title, *labels, "null byte"} <= {element.text for element in root.iter("text")}
    assert "<!--posts-->" not in svg


@pytest.mark.parametrize(
    ("row_counts", "expected_counts"),
    [([0, 5, 9, 8, 40, 3, 0], [22, 43]), ([0, 2, 1], [3]), ([20, 20], [20, 20])],
)
def test_sparse_reliability_bins_are_merged_and_keep_every_row(row_counts, expected_counts):
    bins = np.outer([1, 0.5], row_counts)

    assert merge_sparse_bins(bins).tolist() == np.outer([1, 0.5], expected_counts).tolist()
