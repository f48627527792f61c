"""Times, traces and the card's ceilings."""
