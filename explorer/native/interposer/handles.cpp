// What a classic handle adds to a call.

#include "hook.hpp"

#include <mutex>
#include <unordered_map>

namespace explorer_runtime {
namespace {

constexpr Word library_workspace = Word{32} << 20;  // of a handle that was given none

// cuBLAS does not tell a handle's workspace, so the calls that set it are watched.
class Workspaces {
  public:
    struct Workspace {
        Handle stream = nullptr;
        Word bytes = -1;
    };

    // An entry is never erased, so the latest is found without the lock: PyTorch comes here three times a GEMM. Like
    // the handle's own settings, it must not be changed by one thread while another uses it.
    Workspace &of(Handle handle) {
        Entry *entry = latest_.load(std::memory_order_acquire);
        return (entry != nullptr && entry->first == handle ? *entry : look_up(handle)).second;
    }

    void set(Handle handle, const Workspace &workspace) noexcept try {
        of(handle) = workspace;
    } catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): the handle is then taken to have none
    }

  private:
    using Entry = std::pair<const Handle, Workspace>;

    [[gnu::noinline]] Entry &look_up(Handle handle) {
        const std::lock_guard<std::mutex> held(lock_);
        Entry &entry = *known_.try_emplace(handle).first;
        latest_.store(&entry, std::memory_order_release);
        return entry;
    }

    std::atomic<Entry *> latest_{nullptr};
    std::mutex lock_;
    std::unordered_map<Handle, Workspace> known_;
};

Workspaces &workspaces() {
    static auto *const all = new Workspaces;  // never destroyed: handles are destroyed while the process exits
    return *all;
}

Original<int(Handle, Handle *)> get_stream("cublasGetStream_v2");
Original<int(Handle, int *)> get_pointer_mode("cublasGetPointerMode_v2");
Original<int(Handle, int *)> get_math_mode("cublasGetMathMode");
Original<int(Handle, int *)> get_sm_count("cublasGetSmCountTarget");

void follow_math_mode(Call &call, int mode) {
    constexpr int tensor_op = 1, pedantic = 2, tf32 = 3, keeps_partial_sums = 16;  // cublasMath_t
    Shape &shape = call.query.shape;
    const bool is_single = shape.type_a == f32 || shape.type_a == c64;
    const bool is_plain =
        shape.compute == in_f16 || shape.compute == in_f32 || shape.compute == in_f64 || shape.compute == in_i32;
    if ((mode & keeps_partial_sums) != 0) call.query.forbidden |= rounds_partial_sums;
    mode &= ~keeps_partial_sums;
    if (mode == pedantic && is_plain) ++shape.compute;
    else if (mode == tf32 && is_single && shape.compute == in_f32) shape.compute = fast_tf32;
    else if (mode > tf32 || mode == pedantic || (mode == tensor_op && is_single)) call.unsupported = Reason::math_mode;
}

int note_workspace(int status, int major, Handle handle, std::size_t bytes) {
    Handle stream = nullptr;
    if (has_forked()) return status;
    if (status == success && get_stream(major, handle, &stream) == success)
        workspaces().set(handle, {stream, static_cast<Word>(bytes)});
    else workspaces().set(handle, {});
    return status;
}

// `work` gets the session and the current context, if this thread's calls run under a plan.
template <typename Work> void under_a_plan(int major, Work work) noexcept try {
    std::shared_ptr<Session> held;
    Session *session = Inside::is_nested() ? nullptr : active_session(held);
    const Api *api = session != nullptr && session->has_plan() ? api_of(major) : nullptr;
    if (Device *device = api != nullptr ? Device::current(*api) : nullptr) work(*session, *device);
} catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): the first call then does the work
}

// Making a context's first handle waits for the GPU anyway, so this is where the plan's kernels are loaded.
template <typename Forward> int create_handle(int major, bool is_classic, Handle *handle, Forward original) {
    const Inside inside;
    quiet_logs(major, is_classic);
    if (const int status = original()) return status;
    under_a_plan(major, [&](Session &session, Device &device) { session.load(device, *handle); });
    return success;
}

// A program that is about to reset the GPU expects all its memory back, and a pool would outlive the context.
template <typename Forward> int destroy_handle(int major, Forward original) {
    const Inside inside;
    const int status = original();
    under_a_plan(major, [](Session &, Device &device) { device.scratch.trim(); });
    return status;
}

}  // namespace

void follow_handle(Call &call, int major, Handle handle) {
    int pointer_mode = 0, math_mode = 0, sm_count = 0;
    if (handle == nullptr || get_stream(major, handle, &call.operands.stream) != success ||
        get_pointer_mode(major, handle, &pointer_mode) != success ||
        get_math_mode(major, handle, &math_mode) != success || get_sm_count(major, handle, &sm_count) != success) {
        call.unsupported = Reason::invalid_handle;
        return;
    }
    call.handle = handle;
    call.scalars_on_device = pointer_mode != 0;
    call.query.shape.sm_count = sm_count;
    follow_math_mode(call, math_mode);
    // A change of stream takes the workspace away, even one that was made by a way that is not watched.
    const auto given = workspaces().of(handle);
    const bool has_own = given.bytes >= 0 && given.stream == call.operands.stream;
    call.query.workspace = has_own ? given.bytes : library_workspace;
}

}  // namespace explorer_runtime

// clang-format off
EXPLORER_HOOK(libcublas, cublasSetWorkspace_v2, (void *handle, void *memory, std::size_t bytes),
                  (handle, memory, bytes), return note_workspace(forward(), major, handle, bytes);)
EXPLORER_HOOK(libcublas, cublasSetStream_v2, (void *handle, void *stream), (handle, stream),
                  if (!has_forked()) workspaces().set(handle, {});
                  return forward();)
EXPLORER_HOOK(libcublas, cublasDestroy_v2, (void *handle), (handle),
                  if (!has_forked()) workspaces().set(handle, {});
                  return destroy_handle(major, forward);)
EXPLORER_HOOK(libcublasLt, cublasLtDestroy, (void *handle), (handle), return destroy_handle(major, forward);)
EXPLORER_HOOK(libcublas, cublasCreate_v2, (void **handle), (handle),
                  return create_handle(major, true, handle, forward);)
EXPLORER_HOOK(libcublasLt, cublasLtCreate, (void **handle), (handle),
                  return create_handle(major, false, handle, forward);)
// clang-format on
