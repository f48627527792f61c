// The hook for fopen, by which cuBLAS and cuBLASLt open the logs that `explorer record` asks for.
//
// They would keep the descriptors open. A program that closes descriptors which it does not know, as daemons do, would
// get those numbers for files of its own, and the logs would be written into them. So each write opens the file anew.

#include "../library/linker.hpp"
#include "preload.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <cstdio>

namespace explorer_runtime {
namespace {

// What cannot be written is dropped: the libraries' logs must not trouble the program.
ssize_t append(void *path, const char *data, std::size_t bytes) {
    const int file = open(static_cast<const char *>(path), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    rlimit limit{};  // writing past it would end the program with a signal
    const bool has_room = file >= 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                          static_cast<rlim_t>(lseek(file, 0, SEEK_END)) + bytes <= limit.rlim_cur;
    const ssize_t written = has_room ? write(file, data, bytes) : -1;
    if (file >= 0) close(file);
    return written > 0 ? written : static_cast<ssize_t>(bytes);
}

int forget(void *path) {
    std::free(path);
    return 0;
}

}  // namespace
}  // namespace explorer_runtime

EXPLORER_EXPORT std::FILE *hook_fopen(const char *path, const char *mode) {
    using namespace explorer_runtime;
    if (path != nullptr && mode != nullptr && *mode != 'r' && is_recorded_log(path))
        if (char *kept = strdup(path)) return fopencookie(kept, "w", {nullptr, append, nullptr, forget});
    static std::atomic<void *> next{nullptr};
    if (next.load(std::memory_order_relaxed) == nullptr) next = real_dlsym()(RTLD_NEXT, "fopen");
    return reinterpret_cast<std::FILE *(*)(const char *, const char *)>(next.load())(path, mode);
}
#ifdef __x86_64__
__asm__(".symver hook_fopen, fopen@GLIBC_2.2.5");
#else
__asm__(".symver hook_fopen, fopen@GLIBC_2.17");
#endif
