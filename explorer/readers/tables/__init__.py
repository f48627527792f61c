"""Tables of shapes."""
