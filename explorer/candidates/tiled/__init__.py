"""One template that streams tiles through shared memory, and the three kinds of problem that it serves."""
