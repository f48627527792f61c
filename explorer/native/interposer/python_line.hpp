// The Python line that this thread is running.
#pragma once

#include <string>

namespace explorer_runtime {

// As in "model.py:12", of the innermost frame outside the frameworks. Empty if there is none, or if this is not CPython
// 3.9 to 3.14 in its usual build.
std::string python_line();

}  // namespace explorer_runtime
