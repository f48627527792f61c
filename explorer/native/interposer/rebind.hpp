// Putting the hooks between cuBLAS and a library that is loaded already.
#pragma once

#include <string>

namespace explorer_runtime {

// For each loaded file whose name begins so. Gives the number of functions that now go through their hooks. They
// stay there, and pass every call on while no session is entered.
int rebind(const std::string &file_prefix);

}  // namespace explorer_runtime
