// What all plans share on one CUDA context. It lasts as long as the process: a captured graph may launch a kernel at
// any later time, and both unloading one and destroying a handle wait for the GPU.
#pragma once

#include "plan.hpp"
#include "stream_buffers.hpp"

#include <cstdlib>
#include <mutex>
#include <utility>

namespace explorer_runtime {

// Device memory whose graph has been destroyed. The driver tells so in a callback that must not call it.
struct Abandoned {
    std::mutex lock;
    std::multimap<std::size_t, void *> buffers;  // by size
};

// How this machine differs from the one that a plan was tuned on.
struct Staleness {
    const char *what = nullptr;  // the first difference, as in "GPU"
    std::string text;            // all of them, as in "gpu NVIDIA H200, not NVIDIA H100"
    bool is_library_alone = false;
};

// Those that change what cuBLAS picks or computes, as model/environment.py spells them.
inline std::string variables_here() {
    std::string text;
    for (const char *name :
         {"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION", "CUBLAS_EMULATE_DOUBLE_PRECISION",
          "CUBLAS_BATCH_INVARIANCE_FLAGS", "CUBLASLT_HEURISTICS_LUT_FILE"})
        if (const char *value = std::getenv(name); value != nullptr && *value != 0)
            text += (text.empty() ? "" : " ") + (name + ("=" + std::string(value)));
    return text.empty() ? "none" : text;
}

class Device {
  public:
    const Api &api;
    const std::uint64_t context;
    int ordinal = 0;
    Abandoned abandoned;
    StreamBuffers stream_buffers;

    // Null if this thread has no current context.
    static Device *current(const Api &functions) {
        struct Known {
            std::mutex lock;
            std::map<std::pair<const Api *, std::uint64_t>, std::unique_ptr<Device>> devices;
        };
        static auto *const known = new Known;  // never destroyed, since a thread may multiply while the process exits
        const std::uint64_t id = functions.context();
        if (id == 0) return nullptr;
        const std::lock_guard<std::mutex> held(known->lock);
        auto &device = known->devices[{&functions, id}];
        if (!device) device = std::make_unique<Device>(functions, id);
        return device.get();
    }

    Device(const Api &functions, std::uint64_t id) : api(functions), context(id) {
        constexpr int multiprocessor_count = 16, mps_enabled = 133;  // CUdevice_attribute
        std::array<char, 256> name{};
        api.current_device(&ordinal);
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

    // For callers that have none of their own. Null if it cannot be made.
    Handle lt_handle() {
        const std::lock_guard<std::mutex> held(lock_);
        if (lt_handle_ == nullptr && api.create_handle(&lt_handle_) != 0) lt_handle_ = nullptr;
        return lt_handle_;
    }

    // For scratch. Null if it cannot be made.
    Handle pool() {
        struct Properties {  // CUmemPoolProps
            int pinned = 1, handle_types = 0, on_device = 1, ordinal = 0;
            std::array<std::uint64_t, 9> rest{};
        } properties;
        constexpr int release_threshold = 4;  // CUmemPool_attribute
        const std::lock_guard<std::mutex> held(lock_);
        properties.ordinal = ordinal;
        if (pool_ == nullptr && api.create_pool(&pool_, &properties) == 0) {
            std::uint64_t everything = ~std::uint64_t{0};  // or each synchronisation would hand the memory back
            api.set_pool_attribute(pool_, release_threshold, &everything);
        }
        return pool_;
    }

    // Null if it cannot be loaded. A kernel's name holds a digest of its source.
    Handle function(const Kernel &kernel) {
        const std::lock_guard<std::mutex> held(lock_);
        Handle &found = functions_[kernel.name];
        Handle loaded = nullptr;
        if (found == nullptr && !kernel.image.empty() && api.load_module(&loaded, kernel.image.data()) == 0)
            api.module_function(&found, loaded, kernel.name.c_str());
        return found;
    }

    // Code for an older GPU has no instruction to wait with, and an older driver cannot capture such a launch.
    [[nodiscard]] bool can_start_early(Handle kernel) const {
        constexpr int ptx_version = 5;  // CUfunction_attribute
        int architecture = 0, driver = 0;
        return api.function_attribute(&architecture, ptx_version, kernel) == 0 && architecture >= 90 &&
               api.driver_version(&driver) == 0 && driver >= 12030;
    }

  private:
    [[nodiscard]] Word attribute(int which) const {
        int value = 0;
        return api.device_attribute(&value, which, ordinal) == 0 ? value : 0;
    }

    Machine machine_;
    std::mutex lock_;
    Handle lt_handle_ = nullptr, pool_ = nullptr;
    std::map<std::string, Handle> functions_;
};

}  // namespace explorer_runtime
