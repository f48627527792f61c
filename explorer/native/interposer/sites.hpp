// Where a call came from.
#pragma once

#include <string>

namespace explorer_runtime {

// The Python line, as in "model.py:12", if this thread is running one; else the caller's symbol, or its file and
// offset.
std::string site_of(const void *caller);

// The Python line of the innermost frame outside the frameworks. Empty if there is none, or if this is not CPython
// 3.9 to 3.14 in its usual build.
std::string python_line();

}  // namespace explorer_runtime
