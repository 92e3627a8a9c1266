"""The benchmark: pairs with known answers, every metric, and the runner that scores any method."""

from sgalign.benchmark.storing.dataset import Benchmark, Sample
from sgalign.benchmark.storing.opening import open_benchmark

__all__ = ["Benchmark", "Sample", "open_benchmark"]
