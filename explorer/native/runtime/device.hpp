// What all plans share on one CUDA context. It lasts as long as the process: a captured graph may launch a kernel at
// any later time, and both unloading one and destroying a handle wait for the GPU. So does loading either, which is
// therefore never done with a lock held.
#pragma once

#include "plan.hpp"
#include "scratch.hpp"

#include <cstdlib>
#include <mutex>
#include <utility>

namespace explorer_runtime {

// How this machine differs from the one that a plan was tuned on.
struct Staleness {
    const char *what = nullptr;  // the first difference, as in "GPU"
    std::string text;            // all of them, as in "gpu NVIDIA H200, not NVIDIA H100"
    bool is_library_alone = false;

    [[nodiscard]] bool rules_out(const Pick &pick) const {
        const auto is_launch = [](const Step &step) { return step.is_launch; };
        return what != nullptr && !(is_library_alone && std::all_of(pick.steps.begin(), pick.steps.end(), is_launch));
    }
};

// These variables change what cuBLAS chooses or computes.
inline constexpr std::array cublas_variables{"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION",
                                             "CUBLAS_EMULATE_DOUBLE_PRECISION", "CUBLAS_BATCH_INVARIANCE_FLAGS",
                                             "CUBLASLT_HEURISTICS_LUT_FILE"};

inline std::string variables_here() {
    std::string text;
    for (const char *name : cublas_variables)
        if (const char *value = std::getenv(name); value != nullptr && *value != 0)
            text += (text.empty() ? "" : " ") + (name + ("=" + std::string(value)));
    return text.empty() ? "none" : text;
}

class Device {
  public:
    const Api &api;
    const std::uint64_t context;
    const int ordinal;
    Scratch scratch;

    // Null if this thread has no current context.
    static Device *current(const Api &functions) {
        struct Known {
            std::mutex lock;
            std::map<std::pair<const Api *, std::uint64_t>, std::unique_ptr<Device>> devices;
        };
        static auto *const known = new Known;  // never destroyed, since a thread may multiply while the process exits
        const std::uint64_t id = functions.context();
        if (id == 0) return nullptr;
        std::unique_lock<std::mutex> held(known->lock);
        if (const auto found = known->devices.find({&functions, id}); found != known->devices.end())
            return found->second.get();
        held.unlock();
        auto made = std::make_unique<Device>(functions, id);
        held.lock();
        return known->devices.try_emplace({&functions, id}, std::move(made)).first->second.get();
    }

    Device(const Api &functions, std::uint64_t id)
        : api(functions), context(id), ordinal(current_ordinal(functions)), scratch(functions, ordinal) {
        constexpr int multiprocessor_count = 16, mps_enabled = 133;  // CUdevice_attribute
        std::array<char, 256> name{};
        api.device_name(name.data(), static_cast<int>(name.size() - 1), ordinal);
        machine_ = {name.data(), attribute(multiprocessor_count), "", attribute(mps_enabled), variables_here()};
        for (int part = 0; part < 3; ++part) {
            int number = 0;
            api.lt_property(part, &number);
            machine_.cublaslt_version += (part > 0 ? "." : "") + std::to_string(number);
        }
    }

    [[nodiscard]] Staleness staleness(const Machine &tuned) const {
        Staleness found;
        const auto same = [&](const char *what, const char *field, const std::string &here, const std::string &there) {
            if (here == there || tuned.gpu.empty()) return true;
            found.text += (found.what != nullptr ? "; " : "") + (field + (" " + here + ", not " + there));
            if (found.what == nullptr) found.what = what;
            return false;
        };
        const auto flag = [](Word value) { return value != 0 ? "True" : "False"; };
        const bool gpu = same("GPU", "gpu", machine_.gpu, tuned.gpu);
        const bool sms =
            same("SM count", "sm_count", std::to_string(machine_.sm_count), std::to_string(tuned.sm_count));
        const bool lt = same("cuBLASLt version", "cublaslt_version", machine_.cublaslt_version, tuned.cublaslt_version);
        const bool mps = same("MPS setting", "mps", flag(machine_.mps), flag(tuned.mps));
        const bool variables = same("environment variables", "variables", machine_.variables, tuned.variables);
        found.is_library_alone = gpu && sms && mps && variables && !lt;
        return found;
    }

    // For calls from Python, which bring no handle. Null if it cannot be made.
    Handle lt_handle() {
        Handle first = lt_handle_.load(), made = nullptr;
        if (first != nullptr || api.create_handle(&made) != 0) return first;
        return lt_handle_.compare_exchange_strong(first, made) ? made : first;
    }

    // Null if it cannot be loaded. A kernel's name holds a digest of its source.
    Handle function(const Kernel &kernel) {
        std::unique_lock<std::mutex> held(lock_);
        if (const auto found = functions_.find(kernel.name); found != functions_.end()) return found->second;
        held.unlock();
        Handle loaded = nullptr, found = nullptr;
        if (kernel.image.empty() || api.load_module(&loaded, kernel.image.data()) != 0 ||
            api.module_function(&found, loaded, kernel.name.c_str()) != 0)
            return nullptr;
        held.lock();
        return functions_.try_emplace(kernel.name, found).first->second;
    }

  private:
    static int current_ordinal(const Api &functions) {
        int found = 0;
        functions.current_device(&found);
        return found;
    }

    [[nodiscard]] Word attribute(int which) const {
        int value = 0;
        return api.device_attribute(&value, which, ordinal) == 0 ? value : 0;
    }

    Machine machine_;
    std::atomic<Handle> lt_handle_{nullptr};
    std::mutex lock_;
    std::map<std::string, Handle> functions_;
};

}  // namespace explorer_runtime
