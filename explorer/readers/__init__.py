"""One folder for each outside format, giving problems or launches. formats.py tells which a file is."""
