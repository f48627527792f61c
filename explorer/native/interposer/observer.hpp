// Watches a program's calls for `record` and `bench`: when they come and end, how long they take, and whether a pick
// gives the default call's result. None of this runs under `explorer run`.
#pragma once

#include "../runtime/device.hpp"
#include "counters.hpp"
#include "cublas.hpp"

#include <deque>
#include <functional>
#include <unordered_map>

namespace explorer_runtime {

// native/preload.py explains each.
enum class Observation : Word { none, host, gpu, each };

// The modes of gpu/observe.cu.
enum class Look : Word { hold, save_c, take_d, compare };

// It is given the default call's status.
using Afterwards = std::function<void(int)>;

class Observer {
  public:
    struct Next {
        bool runs_default;
        Afterwards afterwards{};
    };
    // Serves the call if it has a pick, and returns whether it did.
    using RunPick = std::function<bool()>;

    // It must last until the process ends.
    Observer(Observation level, const Plan *plan);

    // Notes how long the plan's kernels take to load before the first call.
    void time_loading(const std::function<void()> &work);
    Next observe(const Call &call, Row &row, bool has_pick, const RunPick &run_pick);

  private:
    struct Driver;

    // A pair of events around one call. They are read at a later call, so that the program does not wait.
    struct Stopwatch {
        Handle start = nullptr, stop = nullptr;
        double *sample = nullptr;
    };
    struct Schedule {
        Word next_call = 2;  // a row's first call may load kernels
        std::size_t samples = 0;
    };

    static void at_exit();
    bool begin(const Api &api);
    Next in_depth(const Call &call, Row &row, bool has_pick, const RunPick &run_pick);
    Next check(const Call &call, Row &row, const RunPick &run_pick);
    Next time(const Call &call, Row &row, bool has_pick, const RunPick &run_pick);
    bool read(const Stopwatch &watch) const;
    bool take_watch();
    bool look(Look mode, const Call &call, void *memory) const;

    Observation level_;
    const Kernel *kernel_ = nullptr;
    std::atomic<Row *> first_row_{nullptr};
    std::atomic<Word> loading_ns_{0};
    int process_ = 0;

    // The rest belongs to the one call that is being looked at, and to the first context that was met.
    std::atomic<bool> is_busy_{false};
    const Api *api_ = nullptr;
    const Driver *driver_ = nullptr;
    std::uint64_t context_ = 0;
    Handle function_ = nullptr, first_event_ = nullptr, last_event_ = nullptr;
    Word first_event_ns_ = 0;
    double events_us_ = -1;          // that two events take with nothing between them
    std::deque<Stopwatch> watches_;  // the oldest first
    std::unordered_map<Row *, Schedule> schedules_;
    std::unordered_map<Word, Word> checks_;  // by pick; -1 for one that was wrong
};

}  // namespace explorer_runtime
