"""What benchmarks, predictions and runs keep on disk, and its readers."""
