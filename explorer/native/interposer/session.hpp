// A plan at work on intercepted calls: each distinct call is matched once, and all are counted.
#pragma once

#include "../runtime/route.hpp"
#include "cublas.hpp"
#include "tally.hpp"

#include <unordered_map>
#include <unordered_set>

namespace explorer_runtime {

class Session {
  public:
    struct Options {
        const char *tally_folder = nullptr;
        bool tells_staleness = false, notes_sites = false, quiets_logs = false;
    };

    struct Verdict {
        bool was_served = false;
        int status = success;
        bool is_to_be_logged = false;
    };

    // Without a runtime it only counts.
    Session(std::shared_ptr<Runtime> runtime, const Options &options);

    [[nodiscard]] bool has_plan() const { return runtime_ != nullptr; }
    [[nodiscard]] bool quiets_logs() const { return options_.quiets_logs && tally_.is_in_a_file(); }

    Verdict serve(int major, Call &call, const void *caller);
    std::size_t copy_rows(char *into, std::size_t room);

  private:
    static constexpr std::uint64_t any_context = ~std::uint64_t{0};

    struct Key {
        Query query;
        Word major;
        std::uint64_t context;  // any_context for the first one met
        const void *caller;
        const char *foreign;

        bool operator==(const Key &other) const { return std::memcmp(this, &other, sizeof other) == 0; }
    };
    static_assert(std::has_unique_object_representations_v<Key>);

    struct Hash {
        std::size_t operator()(const Key &key) const { return hash_words(&key, sizeof key / sizeof(Word)); }
    };

    struct Met {
        Row *row = nullptr;  // null for a call of cuBLAS's own
        std::shared_ptr<const Route> route;
        std::uint64_t context = any_context;  // for which it holds
    };

    using Known = std::pair<const Key, Met>;

    // Only so many groups are told apart, beside the plan's.
    void limit_groups(Call &call);
    const Met &find(const Key &key, const Call &call);
    [[gnu::noinline]] const Known &look_up(const Key &key, const Call &call);
    Met meet(const Key &key, const Call &call);
    Miss open_route(Met &met, Row &row, Device &device);
    void note_site(Row &row, const void *caller);

    std::shared_ptr<Runtime> runtime_;
    Options options_;
    std::mutex lock_;
    std::array<const Known *, 256> recent_{};  // of `met_`, whose own search waits for memory twice as often
    std::unordered_map<Key, Met, Hash> met_;
    std::unordered_set<Word> groups_;
    std::size_t new_groups_ = 0;
    Tally tally_;
    Row uncounted_{};
    Row *overflow_ = nullptr;
};

// While a session is entered, it serves the calls of its own thread, and of threads that have entered none.
void enter(const std::shared_ptr<Session> &session);
void leave(const std::shared_ptr<Session> &session);

// That for this thread's calls, if any. `held` keeps it alive.
Session *active_session(std::shared_ptr<Session> &held);

// Whether this process was forked from one that had used cuBLAS. CUDA does not work in such a child, and a lock here
// may be held by a thread that it does not have, so everything passes through.
bool has_forked();

}  // namespace explorer_runtime
