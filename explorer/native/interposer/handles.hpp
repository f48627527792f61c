// What a classic handle adds to a call.
#pragma once

#include "cublas.hpp"

namespace explorer_runtime {

// Its stream, pointer mode, math mode, SM count target and workspace.
void follow_handle(Call &call, int major, Handle handle);

}  // namespace explorer_runtime
