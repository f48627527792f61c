"""Whether a call's result is the product."""
