"""The default aligner: evidence, hypotheses, a verdict, then node scores."""
