"""The C++ runtime that runs every pick, the stand-ins for cuBLAS's functions, and the way to both from Python."""
