"""The candidates for running a problem. Each kind, or family of kinds, has a folder."""
