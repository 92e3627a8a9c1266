"""What moved, came and went between two scans of a place."""

from sgalign.tasks.changes.result import Change, Changes, Move, changes

__all__ = ["Change", "Changes", "Move", "changes"]
