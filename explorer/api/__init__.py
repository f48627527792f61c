"""One function for each command: opens the device and wires the parts."""
