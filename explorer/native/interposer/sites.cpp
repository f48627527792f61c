#include "sites.hpp"

#include "../library/linker.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/prctl.h>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace explorer_runtime {
namespace {

std::string symbol_at(const void *caller) {
    Dl_info found{};
    if (dladdr(caller, &found) == 0) return {};
    if (found.dli_sname != nullptr) {
        const std::unique_ptr<char, void (*)(void *)> plain(
            abi::__cxa_demangle(found.dli_sname, nullptr, nullptr, nullptr), std::free);
        const std::string name = plain ? plain.get() : found.dli_sname;
        const std::string bare = name.substr(0, name.find_first_of("<("));  // without its types, which may be long
        return bare.substr(bare.rfind(' ') + 1);
    }
    std::array<char, 24> offset{};
    std::snprintf(offset.data(), offset.size(), "+0x%tx",
                  static_cast<const char *>(caller) - static_cast<const char *>(found.dli_fbase));
    return base_name(found.dli_fname) + offset.data();
}

// PyTorch runs it on threads of its own, which have no Python frames.
bool is_in_a_backward_pass() {
    std::array<char, 16> name{};
    return prctl(PR_GET_NAME, name.data()) == 0 && std::string_view(name.data()).rfind("pt_autograd", 0) == 0;
}

}  // namespace

std::string site_of(const void *caller) {
    if (std::string line = python_line(); !line.empty()) return line;
    if (is_in_a_backward_pass()) return "backward pass";
    // dladdr reads all of a file's symbols, which takes milliseconds in PyTorch's.
    struct Known {
        std::mutex lock;
        std::unordered_map<const void *, std::string> symbols;
    };
    static auto *const known = new Known;  // never destroyed: a thread may multiply while the process exits
    std::unique_lock<std::mutex> held(known->lock);
    if (const auto found = known->symbols.find(caller); found != known->symbols.end()) return found->second;
    held.unlock();
    std::string symbol = symbol_at(caller);
    held.lock();
    return known->symbols[caller] = std::move(symbol);
}

}  // namespace explorer_runtime
