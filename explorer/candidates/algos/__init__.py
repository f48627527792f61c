"""cuBLASLt's own configurations: which exist, which are likely, and which are known to be faulty."""
