"""Point files, and the file formats of the benchmarks."""
