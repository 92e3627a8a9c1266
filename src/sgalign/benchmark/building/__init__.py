"""From scans, or from a list of pairs, to cases with known answers."""
