"""A package, so that it comes before the `kernels` that the benchmarks' requirements install."""
