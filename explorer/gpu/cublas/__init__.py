"""The libraries' calls, the algos that they offer, and the kernels that they select."""
