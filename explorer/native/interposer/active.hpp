// Which session serves a thread's calls.
#pragma once

#include "session.hpp"

namespace explorer_runtime {

// While a session is entered, it serves the calls of its own thread, and of threads that have entered none.
void enter(const std::shared_ptr<Session> &session);
void leave(const std::shared_ptr<Session> &session);

// The preloaded session while it serves every thread, which is the usual case. Null if in doubt.
inline std::atomic<Session *> sole_session{nullptr};
Session *find_session(std::shared_ptr<Session> &held);

// That for this thread's calls, if any. `held` keeps it alive.
inline Session *active_session(std::shared_ptr<Session> &held) {
    Session *sole = sole_session.load(std::memory_order_acquire);
    return sole != nullptr ? sole : find_session(held);
}

// Whether this process was forked from one that had used cuBLAS. CUDA does not work in such a child, and a lock here
// may be held by a thread that it does not have, so everything passes through.
bool has_forked();

}  // namespace explorer_runtime
