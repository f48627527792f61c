"""One tensor-core kernel for operands of any size and alignment, and the two kinds of problem that it serves."""
