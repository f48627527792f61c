"""Which cuBLASLt algos exist for a problem, which are worth trying first, and which are known to be faulty."""
