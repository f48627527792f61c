"""What a program gains from a plan, worked out from its runs. Nothing here starts a process."""
