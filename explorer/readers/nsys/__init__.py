"""The profiles and reports of Nsight Systems, and of nvprof before it."""
