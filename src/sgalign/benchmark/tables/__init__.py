"""From rows to figures with intervals, and from those to tables and files."""
