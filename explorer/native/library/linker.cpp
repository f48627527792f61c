#include "linker.hpp"

#include <dlfcn.h>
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
    const char *found = "";
    each_loaded_file([&](const dl_phdr_info &file) {
        for (const auto *each = file.dlpi_phdr; each != file.dlpi_phdr + file.dlpi_phnum; ++each) {
            const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(place) - (file.dlpi_addr + each->p_vaddr);
            if (each->p_type == PT_LOAD && offset < each->p_memsz) found = file.dlpi_name;
        }
    });
    return found;
}

std::vector<std::string> loaded_files() {
    std::vector<std::string> files;
    each_loaded_file([&](const dl_phdr_info &file) { files.emplace_back(file.dlpi_name); });
    return files;
}

void *loaded(const std::string &file) { return file.empty() ? nullptr : dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD); }

}  // namespace explorer_runtime
