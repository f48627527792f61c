"""A plan as text for other programs. Nothing here needs a GPU."""
