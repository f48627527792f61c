// The program's own cuBLAS, and the way from one of its functions to the hook for it.
#pragma once

#include "../runtime/call.hpp"

#include <atomic>
#include <string>
#include <vector>

namespace explorer_runtime {

// A process may hold both. Each function's symbol carries its library's name as its version, so each has a hook
// of its own, and the calls of any other release never come here.
inline constexpr std::array<int, 2> majors{12, 13};

constexpr std::size_t place_of(int major) { return major == majors[0] ? 0 : 1; }

// Null if that release is not loaded, or lacks the function.
void *find_original(const char *name, int major);
// Null if the function has none.
void *find_hook(const char *name, int major);
// Null until the driver and that cuBLASLt are both loaded.
const Api *api_of(int major);

// A function of cuBLAS or cuBLASLt, looked up at its first call: frameworks load them late, and privately.
template <typename Signature> class Original;
template <typename... Parameters> class Original<int(Parameters...)> {
  public:
    constexpr explicit Original(const char *name) : name_(name) {}

    int operator()(int major, Parameters... arguments) {
        std::atomic<void *> &known = found_[place_of(major)];
        void *function = known.load(std::memory_order_acquire);
        if (function == nullptr) known = function = find_original(name_, major);
        if (function == nullptr) return not_initialized;
        return reinterpret_cast<int (*)(Parameters...)>(function)(arguments...);
    }

  private:
    const char *name_;
    std::array<std::atomic<void *>, majors.size()> found_{};
};

// What tells one kind of call from another.
struct Kind {
    Query query;
    Reason unsupported = Reason::none;  // what in it the runtime does not understand
    const void *caller = nullptr;
    Word major = 0;
    std::uint64_t context = 0;
};
static_assert(std::has_unique_object_representations_v<Kind>);

// A call of the program's, in the runtime's terms.
struct Call : Kind {
    // Without the program's workspace, which other calls may be using: the default call may have no need of it.
    Operands operands;
    Handle handle = nullptr;  // of cuBLAS or of cuBLASLt, whose functions take either
    std::uint64_t algo = 0;   // a digest of the one that it brings, if any
    bool scalars_on_device = false;
    Word promised_alignment = 0;  // of the pointers in its arrays, where cuBLAS demands more than the elements' own
    std::vector<Word> members;    // of a grouped call, each one's n
};

// Adds a classic handle's stream, pointer mode, math mode, SM count target and workspace to a call.
void follow_handle(Call &call, int major, Handle handle);

// Hooks each loaded file whose name begins so, and returns the number of functions hooked. The hooks
// stay there, and pass every call on while no session is entered.
int rebind(const std::string &file_prefix);

}  // namespace explorer_runtime
