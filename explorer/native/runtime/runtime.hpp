// A plan, and what it has loaded on each context.
#pragma once

#include "warm_up.hpp"

namespace explorer_runtime {

class Runtime {
  public:
    explicit Runtime(std::shared_ptr<const Plan> picks) : plan(std::move(picks)) {}

    ~Runtime() {
        for (const auto &each : loads_) each.first->scratch.trim();
    }

    Runtime(const Runtime &) = delete;
    Runtime &operator=(const Runtime &) = delete;

    const std::shared_ptr<const Plan> plan;

    // Notes that the plan may take scratch on this device.
    void meet(Device &device) { load_on(device); }

    // Loads every kernel that the plan can launch on the current context, so that no served call has to: a load waits
    // for the GPU. Threads that come here together share the work. None waits for another; each repeats what the others
    // have not finished.
    void load(Device &device, Handle lt_handle) {
        Load &state = load_on(device);
        if (state.is_complete) return;
        const Staleness stale = device.staleness(plan->tuned_on);
        WarmUp warm_up(device, lt_handle);
        const auto load_once = [&](std::size_t number) {
            if (!state.is_loaded[number] && !stale.rules_out(plan->picks[number]))
                load(plan->picks[number], device, warm_up);
            state.is_loaded[number] = true;
        };
        for (std::size_t number = 0; (number = state.next++) < plan->picks.size();) load_once(number);
        for (std::size_t number = 0; number < plan->picks.size(); ++number) load_once(number);
        state.is_complete = true;
    }

  private:
    struct Load {
        explicit Load(std::size_t picks) : is_loaded(picks) {}

        std::vector<std::atomic<bool>> is_loaded;
        std::atomic<std::size_t> next{0};
        std::atomic<bool> is_complete{false};
    };

    Load &load_on(Device &device) {
        const std::lock_guard<std::mutex> held(lock_);
        return loads_.try_emplace(&device, plan->picks.size()).first->second;
    }

    // An algo has other kernels for a beta of 0 than for one that is not, or that lies on the device.
    void load(const Pick &pick, Device &device, WarmUp &warm_up) const {
        const Word beta = pick.guard.tuned.beta;
        for (const Step &step : pick.steps) {
            if (step.is_launch) {
                device.function(plan->kernels[static_cast<std::size_t>(step.launch.kernel)]);
                continue;
            }
            warm_up.run(step.matmul, beta);
            if (beta != beta_zero && (pick.guard.traits & misreads_device_scalars) == 0)
                warm_up.run(step.matmul, beta_on_device);
        }
    }

    std::mutex lock_;
    std::map<Device *, Load> loads_;
};

}  // namespace explorer_runtime
