// The runtime as C functions, for native/runtime.py. No exception leaves them: without memory they give null.

#include "../interposer/active.hpp"
#include "../interposer/cublas.hpp"
#include "linker.hpp"

using namespace explorer_runtime;

namespace {

using SharedRuntime = std::shared_ptr<Runtime>;
using SharedSession = std::shared_ptr<Session>;

struct RouteFacts {
    Word pick, memory_needed, refusal;
};

struct StalenessFacts {
    Word is_library_alone;
    std::array<char, 1024> description;
};

template <typename Work> auto or_nothing(Work work) noexcept -> decltype(work()) {
    try {
        return work();
    } catch (const std::exception &) {
        return {};
    }
}

}  // namespace

// From two handles of dlopen. It is never released, since devices refer to it.
EXPLORER_EXPORT const Api *explorer_open_api(void *driver, void *lt) {
    return or_nothing([&]() -> const Api * {
        auto api = std::make_unique<Api>();
        const auto in_driver = [&](const char *name) { return real_dlsym()(driver, name); };
        const bool whole =
            api->find_driver(in_driver) && api->find_lt([&](const char *name) { return real_dlsym()(lt, name); });
        api->find_newer_driver(in_driver);
        return whole ? api.release() : nullptr;
    });
}

EXPLORER_EXPORT SharedRuntime *explorer_open_plan(const void *data, std::size_t bytes) {
    return or_nothing([&] {
        auto plan = decode(data, bytes);
        return plan ? new SharedRuntime(std::make_shared<Runtime>(std::move(plan))) : nullptr;
    });
}

EXPLORER_EXPORT void explorer_close_plan(SharedRuntime *runtime) { delete runtime; }

// Writes how the current device differs from the plan's. Returns false if this thread has no device.
EXPLORER_EXPORT bool explorer_staleness(SharedRuntime *runtime, const Api *api, StalenessFacts *facts) {
    return or_nothing([&] {
        const Device *device = Device::current(*api);
        const Staleness found = device != nullptr ? device->staleness((*runtime)->plan->tuned_on) : Staleness();
        found.text.copy(facts->description.data(), facts->description.size());
        facts->is_library_alone = found.is_library_alone ? 1 : 0;
        return device != nullptr;
    });
}

// Loads the plan's kernels on the current context, if this thread has one.
EXPLORER_EXPORT void explorer_load(SharedRuntime *runtime, const Api *api) {
    or_nothing([&] {
        const RelaxedCapture relaxed(*api);
        Device *device = Device::current(*api);
        Handle handle = device != nullptr ? device->lt_handle() : nullptr;
        if (handle != nullptr) (*runtime)->load(*device, handle);
        return true;
    });
}

// Null if this thread has no current context.
EXPLORER_EXPORT Route *explorer_open_route(SharedRuntime *runtime, const Api *api, const void *query,
                                           RouteFacts *facts) {
    return or_nothing([&]() -> Route * {
        Device *device = Device::current(*api);
        if (device == nullptr) return nullptr;
        auto *route = new Route(*runtime, *device, read_as<Query>(query));
        *facts = {route->pick() != nullptr ? (*runtime)->plan->number_of(*route->pick()) : -1,
                  static_cast<Word>(route->memory_needed()), route->refusal()};
        return route;
    });
}

EXPLORER_EXPORT void explorer_close_route(Route *route) { delete route; }

EXPLORER_EXPORT void explorer_miss(const Route *route, Miss *miss) {
    *miss = or_nothing([&] { return route->miss(); });
}

EXPLORER_EXPORT void explorer_launch(const Route *route, const void *operands, Outcome *outcome) {
    try {
        *outcome = route->launch(read_as<Operands>(operands));
    } catch (const std::exception &) {
        *outcome = {Reason::no_host_memory};
    }
}

EXPLORER_EXPORT int explorer_rebind(const char *file_prefix) {
    return or_nothing([&] { return rebind(file_prefix); });
}

EXPLORER_EXPORT SharedSession *explorer_open_session(SharedRuntime *runtime) {
    return or_nothing([&] { return new SharedSession(std::make_shared<Session>(*runtime, Session::Options{})); });
}

EXPLORER_EXPORT void explorer_close_session(SharedSession *session) { delete session; }

EXPLORER_EXPORT bool explorer_enter(SharedSession *session) {
    return or_nothing([&] {
        enter(*session);
        return true;
    });
}

EXPLORER_EXPORT void explorer_leave(SharedSession *session) { leave(*session); }

// Copies as many rows as there is room for, and gives the bytes of all.
EXPLORER_EXPORT std::size_t explorer_rows(SharedSession *session, char *into, std::size_t room) {
    return (*session)->copy_rows(into, room);
}
