// CPython's functions for frames need the GIL, which frameworks release around their calls. Waiting for it here could
// deadlock: its holder may want a mutex that this thread holds. But a thread's own frames cannot change while it is in
// a C function, so they are read in place, as a sampling profiler reads them. The functions used here only read.

#include "sites.hpp"

#include "../library/linker.hpp"
#include "../runtime/call.hpp"

#include <dlfcn.h>
#include <cstdio>
#include <string_view>

namespace explorer_runtime {
namespace {

// A line inside one of these tells less than the line that called it.
constexpr std::array<std::u32string_view, 5> frameworks{U"-packages/torch/", U"-packages/cupy", U"-packages/jax",
                                                        U"-packages/nvmath/", U"/contextlib.py"};
constexpr int none = -1;

// Offsets in bytes, from each release's headers. CPython keeps them fixed within a minor version.
struct Offsets {
    int minor;
    int thread_to_frame, cframe_to_frame;  // in 3.11 and 3.12 the thread points to a _PyCFrame, and that to the frame
    int previous, code, instruction;       // in a frame; before 3.11 a function tells its line
    int file_name, first_instruction;      // in a code object
};
constexpr std::array<Offsets, 6> releases{{
    {9, 24, none, 24, 32, none, 104, none},
    {10, 24, none, 24, 32, none, 104, none},
    {11, 56, 8, 48, 32, 56, 112, 184},
    {12, 56, 0, 8, 0, 56, 112, 192},
    {13, 72, none, 8, 0, 56, 112, 200},
    {14, 72, none, 8, 0, 56, 112, 208},
}};

const char *pointer_at(const char *object, int offset) { return read_as<const char *>(object + offset); }

// A file name's undecodable bytes are kept as lone surrogates.
std::string encoded(std::u32string_view text) {
    std::string bytes;
    for (const char32_t each : text) {
        const bool is_byte = each < 0x80 || (0xdc80 <= each && each <= 0xdcff);
        const unsigned more = is_byte ? 0 : each < 0x800 ? 1 : each < 0x10000 ? 2 : 3;
        bytes += static_cast<char>(is_byte ? each : 0xff80U >> more | each >> 6 * more);
        for (unsigned i = more; i-- > 0;) bytes += static_cast<char>(0x80U | (each >> 6 * i & 0x3fU));
    }
    return bytes;
}

class Python {
  public:
    Python() {
        // Before 3.11 a frame is an object, and a build that traces references gives those a longer head.
        const bool traces_references = real_dlsym()(RTLD_DEFAULT, "_Py_ForgetReference") != nullptr;
        dlerror();
        if (!is_whole_) return;
        const std::string version = version_();
        for (const Offsets &each : releases)
            if (version.rfind("3." + std::to_string(each.minor) + ".", 0) == 0) at_ = &each;
        if (at_ != nullptr && at_->instruction == none && traces_references) at_ = nullptr;
    }

    [[nodiscard]] std::string line() const {
        const char *thread =
            at_ != nullptr && is_initialized_() != 0 && is_finalizing_() == 0 ? this_thread_() : nullptr;
        const char *frame = thread != nullptr ? pointer_at(thread, at_->thread_to_frame) : nullptr;
        if (frame != nullptr && at_->cframe_to_frame != none) frame = pointer_at(frame, at_->cframe_to_frame);
        for (; frame != nullptr; frame = pointer_at(frame, at_->previous))
            if (std::string found = describe(frame); !found.empty()) return found;
        return {};
    }

  private:
    template <typename Symbol> Symbol *find(const char *name, const char *older_name = nullptr) {
        void *found = real_dlsym()(RTLD_DEFAULT, name);
        if (found == nullptr && older_name != nullptr) found = real_dlsym()(RTLD_DEFAULT, older_name);
        is_whole_ = is_whole_ && found != nullptr;
        return reinterpret_cast<Symbol *>(found);
    }

    // In a free-threaded build an object has a longer head, so nothing passes for a code object.
    static bool has_type(const char *object, const char *type) {
        return object != nullptr && pointer_at(object, sizeof(void *)) == type;
    }

    [[nodiscard]] std::string describe(const char *frame) const {
        constexpr std::uintptr_t tags = 3;  // of a reference in 3.14
        const auto *code = reinterpret_cast<const char *>(address(pointer_at(frame, at_->code)) & ~tags);
        const char *name = has_type(code, code_type_) ? pointer_at(code, at_->file_name) : nullptr;
        if (!has_type(name, text_type_)) return {};
        std::u32string path(static_cast<std::size_t>(length_of_(name)), 0);
        copy_text_(name, path.data(), static_cast<std::ptrdiff_t>(path.size()), 0);
        const auto holds = [&](std::u32string_view part) { return path.find(part) != std::u32string::npos; };
        if (path.empty() || path == U"<shim>" || std::any_of(frameworks.begin(), frameworks.end(), holds)) return {};
        const int line =
            at_->instruction == none
                ? line_of_frame_(frame)
                : line_at_(code, static_cast<int>(pointer_at(frame, at_->instruction) - code) - at_->first_instruction);
        return base_name(encoded(path)) + ":" + std::to_string(line);
    }

    const Offsets *at_ = nullptr;
    bool is_whole_ = true;
    const char *code_type_ = find<char>("PyCode_Type"), *text_type_ = find<char>("PyUnicode_Type");
    const char *(*version_)() = find<const char *()>("Py_GetVersion");
    int (*is_initialized_)() = find<int()>("Py_IsInitialized");
    int (*is_finalizing_)() = find<int()>("Py_IsFinalizing", "_Py_IsFinalizing");
    const char *(*this_thread_)() = find<const char *()>("PyGILState_GetThisThreadState");
    int (*line_of_frame_)(const char *) = find<int(const char *)>("PyFrame_GetLineNumber");
    int (*line_at_)(const char *, int) = find<int(const char *, int)>("PyCode_Addr2Line");
    std::ptrdiff_t (*length_of_)(const char *) = find<std::ptrdiff_t(const char *)>("PyUnicode_GetLength");
    void *(*copy_text_)(const char *, char32_t *, std::ptrdiff_t,
                        int) = find<void *(const char *, char32_t *, std::ptrdiff_t, int)>("PyUnicode_AsUCS4");
};

}  // namespace

std::string python_line() {
    static const Python python;
    return python.line();
}

}  // namespace explorer_runtime
