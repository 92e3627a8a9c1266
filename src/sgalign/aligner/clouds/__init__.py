"""The search between two scenes that both have points."""
