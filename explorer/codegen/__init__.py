"""The source of generated kernels, as text, and the settings worth trying. Compiles nothing."""
