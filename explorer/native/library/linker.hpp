// What the library asks of the dynamic linker.
#pragma once

#include <link.h>
#include <string>
#include <vector>

#define EXPLORER_EXPORT extern "C" __attribute__((visibility("default")))

namespace explorer_runtime {

using Dlsym = void *(*)(void *, const char *);

// The C library's own, since this library may hook it. It is safe before any constructor has run.
Dlsym real_dlsym();

// The path of the loaded file that holds an address: empty for the program itself, and for no file.
std::string file_at(const void *place);

// Calls `visit` with each loaded file, while the linker holds its lock.
template <typename Visit> void each_loaded_file(Visit visit) {
    const auto step = [](dl_phdr_info *file, std::size_t, void *given) {
        return (*static_cast<Visit *>(given))(*file), 0;
    };
    dl_iterate_phdr(step, &visit);
}

std::vector<std::string> loaded_files();

inline std::string base_name(const std::string &path) { return path.substr(path.rfind('/') + 1); }

// A handle of a file that is loaded already, which then stays loaded; or null.
void *loaded(const std::string &file);

}  // namespace explorer_runtime
