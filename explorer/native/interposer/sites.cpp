#include "sites.hpp"

#include "../library/linker.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

namespace explorer_runtime {
namespace {

// A line inside one of these tells less than the line that called it.
constexpr std::array<const char *, 5> frameworks{"-packages/torch/", "-packages/cupy", "-packages/jax",
                                                 "-packages/nvmath/", "/contextlib.py"};

// CPython's stable interface, if this process is one.
class Python {
  public:
    // Only a thread of Python's own may wait for its lock: a pool's thread may be the very one that its holder waits
    // for.
    [[nodiscard]] std::string line() const {
        if (!is_whole_ || is_initialized_() == 0 || is_finalizing_() != 0 || this_thread_() == nullptr) return {};
        const int state = lock_();
        std::string found;
        void *frame = current_frame_();
        retain_(frame);
        while (frame != nullptr && found.empty()) {
            found = describe(frame);
            void *outer = outer_frame_(frame);
            release_(frame);
            frame = outer;
        }
        release_(frame);
        unlock_(state);
        return found;
    }

  private:
    template <typename Function> Function *find(const char *name, const char *older_name = nullptr) {
        void *found = real_dlsym()(RTLD_DEFAULT, name);
        if (found == nullptr && older_name != nullptr) found = real_dlsym()(RTLD_DEFAULT, older_name);
        dlerror();
        is_whole_ = is_whole_ && found != nullptr;
        return reinterpret_cast<Function *>(found);
    }

    [[nodiscard]] std::string describe(void *frame) const {
        void *code = code_of_(frame), *name = attribute_(code, "co_filename");
        void *bytes = name != nullptr ? encode_(name) : nullptr;
        const std::string file = bytes != nullptr ? text_of_(bytes) : "";
        if (bytes == nullptr) clear_error_();
        for (void *each : {bytes, name, code}) release_(each);
        for (const char *part : frameworks)
            if (file.find(part) != std::string::npos) return {};
        return file.empty() ? file : base_name(file) + ":" + std::to_string(line_of_(frame));
    }

    bool is_whole_ = true;
    int (*is_initialized_)() = find<int()>("Py_IsInitialized");
    int (*is_finalizing_)() = find<int()>("Py_IsFinalizing", "_Py_IsFinalizing");
    void *(*this_thread_)() = find<void *()>("PyGILState_GetThisThreadState");
    int (*lock_)() = find<int()>("PyGILState_Ensure");
    void (*unlock_)(int) = find<void(int)>("PyGILState_Release");
    void *(*current_frame_)() = find<void *()>("PyEval_GetFrame");
    void *(*outer_frame_)(void *) = find<void *(void *)>("PyFrame_GetBack");
    void *(*code_of_)(void *) = find<void *(void *)>("PyFrame_GetCode");
    int (*line_of_)(void *) = find<int(void *)>("PyFrame_GetLineNumber");
    void *(*attribute_)(void *, const char *) = find<void *(void *, const char *)>("PyObject_GetAttrString");
    void *(*encode_)(void *) = find<void *(void *)>("PyUnicode_EncodeFSDefault");
    const char *(*text_of_)(void *) = find<const char *(void *)>("PyBytes_AsString");
    void (*clear_error_)() = find<void()>("PyErr_Clear");
    void (*retain_)(void *) = find<void(void *)>("Py_IncRef");
    void (*release_)(void *) = find<void(void *)>("Py_DecRef");
};

}  // namespace

std::string site_of(const void *caller) {
    static const Python python;
    if (std::string line = python.line(); !line.empty()) return line;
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

}  // namespace explorer_runtime
