// What the program has asked cuBLASLt's heuristic.
#pragma once

#include "cublas.hpp"

namespace explorer_runtime {

// The traits that the program forbade when it asked for this algo, which may be null.
Word forbidden_with(const void *algo);

}  // namespace explorer_runtime
