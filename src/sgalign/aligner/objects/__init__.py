"""The search on object centres alone."""
