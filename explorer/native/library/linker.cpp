#include "linker.hpp"

#include <dlfcn.h>
#include <link.h>
#include <atomic>
#include <cstdint>

namespace explorer_runtime {

Dlsym real_dlsym() {
#ifdef __x86_64__
    const char *const version = "GLIBC_2.2.5";
#else
    const char *const version = "GLIBC_2.17";
#endif
    static std::atomic<void *> found{nullptr};
    if (found.load(std::memory_order_relaxed) == nullptr) found = dlvsym(RTLD_NEXT, "dlsym", version);
    return reinterpret_cast<Dlsym>(found.load(std::memory_order_relaxed));
}

// Not by dladdr, which also reads through all the file's symbols.
std::string file_at(const void *place) {
    struct Search {
        std::uintptr_t place;
        const char *file;
    } search{reinterpret_cast<std::uintptr_t>(place), ""};
    dl_iterate_phdr(
        [](dl_phdr_info *file, std::size_t, void *given) {
            auto &wanted = *static_cast<Search *>(given);
            for (int i = 0; i < file->dlpi_phnum; ++i) {
                const auto &segment = file->dlpi_phdr[i];
                if (segment.p_type == PT_LOAD && wanted.place - (file->dlpi_addr + segment.p_vaddr) < segment.p_memsz) {
                    wanted.file = file->dlpi_name;
                    return 1;
                }
            }
            return 0;
        },
        &search);
    return search.file;
}

std::vector<std::string> loaded_files() {
    std::vector<std::string> files;
    dl_iterate_phdr(
        [](dl_phdr_info *file, std::size_t, void *given) {
            static_cast<std::vector<std::string> *>(given)->emplace_back(file->dlpi_name);
            return 0;
        },
        &files);
    return files;
}

void *loaded(const std::string &file) { return file.empty() ? nullptr : dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD); }

}  // namespace explorer_runtime
