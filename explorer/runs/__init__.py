"""The run folder, the device that replays one, and the bundled recording."""
