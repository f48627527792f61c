"""The parts of the reader of cuBLAS and cuBLASLt logs."""
