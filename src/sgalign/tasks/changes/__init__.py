"""What moved, came and went between two scans of a place."""

from sgalign.tasks.changes.result import Changes, Move, changes

__all__ = ["Changes", "Move", "changes"]
