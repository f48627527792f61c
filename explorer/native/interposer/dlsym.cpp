// The hook for dlsym, by which JAX, nvmath and ctypes come to cuBLAS's functions.

#include "../library/linker.hpp"
#include "cublas.hpp"

#include <dlfcn.h>

namespace explorer_runtime {
namespace {

// The hook, if the program would have got the function that it passes calls on to. Else null.
__attribute__((noinline)) void *hook_for(void *handle, const char *name, const void *caller) noexcept try {
    const std::string file = file_at(caller);
    if (base_name(file).rfind("libcublas", 0) == 0) return nullptr;
    void *wanted = real_dlsym()(handle, name);
    if (wanted == nullptr && handle == RTLD_DEFAULT)  // which also reaches what the caller itself was linked to
        if (void *own = loaded(file)) wanted = real_dlsym()(own, name);
    for (const int major : majors)
        if (wanted != nullptr && wanted == find_original(name, major)) return find_hook(name, major);
    return nullptr;
} catch (const std::exception &) {
    return nullptr;
}

// By hand, since a sanitizer asks for strncmp before it can be called.
bool is_of_cublas(const char *name) {
    for (const char *prefix = "cublas"; *prefix != 0; ++prefix, ++name)
        if (*name != *prefix) return false;
    return true;
}

}  // namespace
}  // namespace explorer_runtime

#ifdef __clang__
#define EXPLORER_TAIL_CALL [[clang::musttail]]
#else
#define EXPLORER_TAIL_CALL  // GCC makes it one at -O2
#endif

// All else is passed on by a tail call: the real function takes its caller for the file that RTLD_NEXT follows.
#define EXPLORER_DLSYM(function, version)                                                        \
    EXPLORER_EXPORT void *function(void *handle, const char *name) {                             \
        using namespace explorer_runtime;                                                        \
        if (handle != RTLD_NEXT && name != nullptr && is_of_cublas(name))                        \
            if (void *found = hook_for(handle, name, __builtin_return_address(0))) return found; \
        EXPLORER_TAIL_CALL return real_dlsym()(handle, name);                                    \
    }                                                                                            \
    __asm__(".symver " #function ", dlsym" version);

#ifdef __x86_64__
EXPLORER_DLSYM(hook_dlsym_of_libdl, "@GLIBC_2.2.5")
#else
EXPLORER_DLSYM(hook_dlsym_of_libdl, "@GLIBC_2.17")
#endif
// The default version, without which a file that names no version, as nvmath's do, would bind to the C library's.
EXPLORER_DLSYM(hook_dlsym_of_libc, "@@GLIBC_2.34")
