"""Each data set's files, read into a `Benchmark`."""
