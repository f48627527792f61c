// Messages to the explorer commands that this process runs under. native/collector.py receives them.
#pragma once

#include <string>

namespace explorer_runtime {

// Keeps a copy of their addresses, which may be null. Returns whether there are any.
bool set_collectors(const char *addresses);

// Sends `kind` and `text` to each, with a copy of the descriptor `file` unless that is -1. It never blocks.
void tell_collectors(const char *kind, const std::string &text, int file = -1);

}  // namespace explorer_runtime
