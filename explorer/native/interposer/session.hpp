// A plan at work on intercepted calls: each distinct call is matched once, and all are counted.
#pragma once

#include "../runtime/route.hpp"
#include "counters.hpp"
#include "cublas.hpp"
#include "memo.hpp"
#include "observer.hpp"

#include <unordered_set>

namespace explorer_runtime {

class Session {
  public:
    struct Options {
        bool is_collected = false;
        const char *counters_folder = nullptr;
        Reason why_no_plan = Reason::no_plan;
        bool tells_staleness = false, notes_sites = false, quiets_logs = false, serves_without_workspace = false;
        Observation observation = Observation::none;
    };

    struct Verdict {
        bool was_served = false;
        int status = success;
        bool is_to_be_logged = false;
        Afterwards afterwards{};  // of the default call
    };

    // Without a runtime it only counts.
    Session(std::shared_ptr<Runtime> runtime, const Options &options);

    [[nodiscard]] bool has_plan() const { return runtime_ != nullptr; }
    [[nodiscard]] bool quiets_logs() const { return options_.quiets_logs; }

    void load(Device &device, Handle lt_handle);
    Verdict serve(int major, Call &call, const void *caller);
    std::size_t copy_rows(char *into, std::size_t room);

  private:
    static constexpr std::uint64_t any_context = ~std::uint64_t{0};  // as a call's, the first one met

    struct Dispatch {
        Row *row = nullptr;  // null for a call of cuBLAS's own
        std::shared_ptr<const Route> route;
        std::uint64_t context = any_context;  // for which it holds
    };

    // What is found out about a new kind of call, before it has a row.
    struct Decision {
        Dispatch dispatch;
        Miss miss;
        bool is_counted = true;
    };

    // Only so many groups are told apart, beside the plan's.
    [[gnu::cold]] void limit_groups(Call &call);
    const Dispatch &find(const Call &call, std::optional<Dispatch> &spare);
    Decision decide(const Call &call);
    Dispatch add_row(const Call &call, const Decision &decision);
    [[gnu::cold]] Verdict serve_observed(const Call &call, const Dispatch &dispatch, Word calls);
    Verdict launch(const Call &call, const Dispatch &dispatch, Word calls);
    [[gnu::cold]] void note_site(Row &row, const void *caller);
    [[gnu::cold]] void note_decline(Row &row, Reason why);

    std::shared_ptr<Runtime> runtime_;
    Options options_;
    std::unique_ptr<Observer> observer_;
    Memo<Dispatch> dispatches_{std::size_t{1} << 16};
    std::mutex lock_;  // of what follows, but for the rows' counts
    std::unordered_set<Word> groups_;
    std::size_t new_groups_ = 0;
    Counters counters_;
    std::unordered_map<std::uint64_t, Row *> rows_;  // by a digest of the kind, since `met_` forgets
    Row uncounted_{};
    Row *overflow_ = nullptr;
};

}  // namespace explorer_runtime
