"""The C++ runtime that runs every pick, the hooks on cuBLAS's functions, and Python's binding to both."""
