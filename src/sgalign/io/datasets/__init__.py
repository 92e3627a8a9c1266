"""A reader for each layout of folder."""
