"""The ways to run a traceable function: eagerly, as a CPU graph, compiled by Inductor or as a CUDA graph."""
