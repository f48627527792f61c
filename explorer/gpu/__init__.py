"""The live device. The only code that imports CUDA, and most of it runs in a worker process."""
