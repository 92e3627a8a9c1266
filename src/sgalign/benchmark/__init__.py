"""The benchmark: pairs with known answers, every metric, and the runner that scores any method."""
