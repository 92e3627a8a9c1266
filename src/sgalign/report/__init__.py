"""Offline HTML pages. Each function returns the text of one self-contained file.

`sgalign.report.runs.runs_page` is not imported here, so that showing an alignment loads no benchmark and no Plotly.
"""

from sgalign.report.alignment import alignment_page
from sgalign.report.changes import changes_page
from sgalign.report.mosaic import mosaic_page

__all__ = ["alignment_page", "changes_page", "mosaic_page"]
