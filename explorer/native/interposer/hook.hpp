// How a function of cuBLAS gets a hook.
#pragma once

#include "../library/linker.hpp"
#include "active.hpp"
#include "logs.hpp"

namespace explorer_runtime {

// Marks the thread as being inside a hook, so that the calls which cuBLAS makes to itself pass through.
class Inside {
  public:
    Inside() { ++depth; }
    ~Inside() { --depth; }
    Inside(const Inside &) = delete;
    Inside &operator=(const Inside &) = delete;

    [[nodiscard]] static bool is_nested() { return depth > 1; }

  private:
    static inline thread_local int depth = 0;
};

// `describe` fills in a Call, and `original` makes the program's own.
template <typename Describe, typename Forward>
int intercept(int major, const void *caller, Describe describe, Forward original) {
    const Inside inside;
    Session::Verdict verdict;
    try {
        std::shared_ptr<Session> held;
        if (Session *session = Inside::is_nested() ? nullptr : active_session(held)) {
            Call call;
            describe(call);
            verdict = session->serve(major, call, caller);
        }
    } catch (const std::exception &) {  // for want of host memory, which no launched step asks for
        verdict = {};
    }
    if (verdict.was_served) return verdict.status;
    if (!verdict.is_to_be_logged && !verdict.afterwards) return original();
    std::optional<LoggedCall> logged;
    if (verdict.is_to_be_logged) logged.emplace(major);
    const int status = original();
    if (verdict.afterwards) verdict.afterwards(status);
    return status;
}

}  // namespace explorer_runtime

#define EXPLORER_UNPACK(...) __VA_ARGS__

// The symbol is not the default version of its name, so only a program that was linked to that cuBLAS binds to it, and
// one that merely asks whether cuBLAS is loaded gets the true answer. In the body, `forward()` makes the original call.
#define EXPLORER_HOOK_FOR(library, number, name, parameters, arguments, ...)              \
    EXPLORER_EXPORT int hook_##name##_##number parameters {                               \
        using namespace explorer_runtime;                                                 \
        static Original<int parameters> original(#name);                                  \
        [[maybe_unused]] constexpr int major = number;                                    \
        const auto forward = [&] { return original(number, EXPLORER_UNPACK arguments); }; \
        __VA_ARGS__                                                                       \
    }                                                                                     \
    __asm__(".symver hook_" #name "_" #number ", " #name "@" #library ".so." #number);

#define EXPLORER_HOOK(library, name, parameters, arguments, ...)             \
    EXPLORER_HOOK_FOR(library, 12, name, parameters, arguments, __VA_ARGS__) \
    EXPLORER_HOOK_FOR(library, 13, name, parameters, arguments, __VA_ARGS__)

// The last argument is a statement that fills in `call`.
#define EXPLORER_GEMM_HOOK(library, name, parameters, arguments, ...) \
    EXPLORER_HOOK(library, name, parameters, arguments,               \
                  return intercept(major, __builtin_return_address(0), [&](Call &call) { __VA_ARGS__; }, forward);)
