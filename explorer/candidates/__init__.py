"""The ways to run a problem, one folder a kind."""
