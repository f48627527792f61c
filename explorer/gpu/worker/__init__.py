"""The process that holds the CUDA state, and the live device that talks to it."""
