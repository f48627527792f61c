#include "active.hpp"

#include "preload.hpp"

#include <pthread.h>
#include <thread>

namespace explorer_runtime {
namespace {

struct Entered {
    std::mutex lock;
    std::vector<std::pair<std::thread::id, std::shared_ptr<Session>>> sessions;
    std::atomic<bool> any{false};
};

Entered &entered() {
    static auto *const all = new Entered;  // never destroyed: a thread may multiply while the process exits
    return *all;
}

}  // namespace

Session *find_session(std::shared_ptr<Session> &held) {
    if (has_forked()) return nullptr;
    Entered &all = entered();
    if (all.any.load(std::memory_order_relaxed)) {
        const std::lock_guard<std::mutex> locked(all.lock);
        for (const auto &[thread, session] : all.sessions)
            if (thread == std::this_thread::get_id()) held = session;
        if (!held && !all.sessions.empty()) held = all.sessions.back().second;
    }
    if (held) return held.get();
    Session *preloaded = preloaded_session();
    if (preloaded == nullptr) return nullptr;
    const std::lock_guard<std::mutex> locked(all.lock);
    if (all.sessions.empty()) sole_session = preloaded;
    return preloaded;
}

void enter(const std::shared_ptr<Session> &session) {
    Entered &all = entered();
    const std::lock_guard<std::mutex> held(all.lock);
    all.sessions.emplace_back(std::this_thread::get_id(), session);
    all.any = true;
    sole_session = nullptr;
}

void leave(const std::shared_ptr<Session> &session) {
    Entered &all = entered();
    const std::lock_guard<std::mutex> held(all.lock);
    auto found = std::find(all.sessions.rbegin(), all.sessions.rend(), std::pair{std::this_thread::get_id(), session});
    if (found == all.sessions.rend())  // a generator may be resumed on another thread
        found = std::find_if(all.sessions.rbegin(), all.sessions.rend(),
                             [&](const auto &each) { return each.second == session; });
    if (found != all.sessions.rend()) all.sessions.erase(std::next(found).base());
    all.any = !all.sessions.empty();
}

bool has_forked() {
    static std::atomic<bool> forked{false};
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] {
        forked = true;
        sole_session = nullptr;
    });
    return forked.load(std::memory_order_relaxed);
}

}  // namespace explorer_runtime
