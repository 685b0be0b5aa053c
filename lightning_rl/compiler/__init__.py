"""The fast paths: tracing, rewrites, Inductor, CUDA graphs and the NumPy program."""
