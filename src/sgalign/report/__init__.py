"""Offline HTML pages. Each function returns the text of one self-contained file."""

from sgalign.report.alignment import alignment_page

__all__ = ["alignment_page"]
