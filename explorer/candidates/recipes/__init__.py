"""Several steps that together give a problem's result."""
