// Where a call came from.
#pragma once

#include <string>

namespace explorer_runtime {

// The Python line, as in "model.py:12", if this thread is running one; else the caller's symbol, or its file and
// offset.
std::string site_of(const void *caller);

}  // namespace explorer_runtime
