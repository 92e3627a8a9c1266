"""Asking a method about each case, and turning its answer into a row."""
