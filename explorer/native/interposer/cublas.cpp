#include "cublas.hpp"

#include "../library/linker.hpp"

#include <dlfcn.h>
#include <memory>

namespace explorer_runtime {
namespace {

std::string version_of(const char *name, int major) {
    return (std::strncmp(name, "cublasLt", 8) == 0 ? "libcublasLt.so." : "libcublas.so.") + std::to_string(major);
}

// A look-up that fails must not leave an error for the program to find.
void *versioned(void *file, const char *name, int major) {
    void *found = file != nullptr ? dlvsym(file, name, version_of(name, major).c_str()) : nullptr;
    dlerror();
    return found;
}

}  // namespace

void *find_hook(const char *name, int major) {
    return versioned(loaded(file_at(reinterpret_cast<void *>(&find_hook))), name, major);
}

void *find_original(const char *name, int major) {
    if (void *found = versioned(loaded(version_of(name, major)), name, major)) return found;
    for (const std::string &file : loaded_files())  // a wheel may have renamed its copy
        if (base_name(file).rfind("libcublas", 0) == 0)
            if (void *found = versioned(loaded(file), name, major)) return found;
    return nullptr;
}

const Api *api_of(int major) {
    static std::array<std::atomic<const Api *>, majors.size()> known{};
    std::atomic<const Api *> &slot = known[place_of(major)];
    if (const Api *api = slot.load(std::memory_order_acquire)) return api;
    void *driver = loaded("libcuda.so.1");
    auto made = std::make_unique<Api>();
    const auto in_driver = [&](const char *name) { return real_dlsym()(driver, name); };
    const bool whole = driver != nullptr && made->find_driver(in_driver) &&
                       made->find_lt([&](const char *name) { return find_original(name, major); });
    if (whole) made->find_newer_driver(in_driver);
    dlerror();
    if (!whole) return nullptr;
    const Api *first = nullptr;
    return slot.compare_exchange_strong(first, made.get()) ? made.release() : first;
}

}  // namespace explorer_runtime
