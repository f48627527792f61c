// The fake driver's devices and kernels. It tracks its objects, returns the real error codes, and is compiled against
// NVIDIA's own declarations. A kernel is logged and not run.

#include "fake.hpp"

#include <cuda.h>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <thread>

struct CUfunc_st {
    std::string name;
    std::atomic<int> shared_limit{48 << 10};
};

namespace {

struct Driver {
    std::mutex lock;
    std::map<std::string, CUfunc_st> functions;
    std::set<std::string> loaded;
};

Driver &driver() {
    static auto *const all = new Driver;
    return *all;
}

// What gpu/observe.cu does to a packed f32 result, with any difference at all taken for wrong. With `differs` set, the
// pick's first output is 1 too large.
void observe(void **arguments) {
    const auto mode = *static_cast<std::int64_t *>(arguments[0]);
    const auto *sizes = static_cast<std::int64_t *>(arguments[2]);
    auto *const memory = *static_cast<char **>(arguments[1]);
    if (mode == 0) return;
    const auto count = static_cast<std::size_t>(sizes[0] * sizes[1] * sizes[3]);
    auto *const picks = reinterpret_cast<float *>(memory + 256), *const old = picks + count;
    auto *const c = *static_cast<float **>(arguments[5]), *const d = *static_cast<float **>(arguments[6]);
    if (mode == 1) std::copy_n(c, count, old);
    if (mode == 2) {
        std::copy_n(d, count, picks)[-static_cast<std::ptrdiff_t>(count)] += static_cast<float>(fake_get("differs"));
        if (*static_cast<std::int64_t *>(arguments[10]) != 0 && c == d) std::copy_n(old, count, d);
    }
    for (std::size_t i = 0; i < count && mode == 3; ++i) {
        auto *const sizes_found = reinterpret_cast<double *>(memory + 8);
        *reinterpret_cast<std::int64_t *>(memory) += picks[i] != d[i] ? 1 : 0;
        sizes_found[0] = std::max<double>(sizes_found[0], std::abs(picks[i] - d[i]));
        sizes_found[1] = std::max<double>(sizes_found[1], std::abs(d[i]));
    }
}

}  // namespace

extern "C" {

void fake_load(const char *kernel) {
    std::unique_lock<std::mutex> held(driver().lock);
    if (!driver().loaded.insert(std::to_string(fake_get("context")) + kernel).second) return;
    held.unlock();
    fake_add("loads", 1);
    std::this_thread::sleep_for(std::chrono::microseconds(fake_get("load_us")));
    while (fake_get("gpu_is_busy") != 0) std::this_thread::yield();
}

CUresult cuCtxGetId(CUcontext, unsigned long long *id) {
    *id = static_cast<unsigned long long>(fake_get("context"));
    return fake_get("context") < 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0, CUDA_SUCCESS; }

CUresult cuDeviceGetName(char *name, int room, CUdevice) {
    std::strncpy(name, fake_get("other_gpu") != 0 ? "Other GPU" : "Fake GPU", static_cast<size_t>(room));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return *value = 132, CUDA_SUCCESS;
    if (attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED) return *value = static_cast<int>(fake_get("mps")), CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (fake_capture_forbids()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (fake_get("bad_image") != 0 || std::memcmp(image, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
    fake_add("modules", 1);
    return *module = reinterpret_cast<CUmodule>(&driver()), CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) {
    fake_load(name);
    const std::lock_guard<std::mutex> held(driver().lock);
    const auto [found, is_new] = driver().functions.try_emplace(name);
    if (is_new) found->second.name = name;
    return *function = &found->second, CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int bytes) {
    function->shared_limit = bytes;
    return attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        return *value = fake_get("stub_kernels") != 0 ? 1 : 1024, CUDA_SUCCESS;
    *value = fake_get("old_code") != 0 ? 80 : 90;
    return attribute == CU_FUNC_ATTRIBUTE_PTX_VERSION ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
    return *version = fake_get("old_driver") != 0 ? 12020 : 13000, CUDA_SUCCESS;
}

// The log has the first word of each argument. The runtime's array of them ends in a null pointer.
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **) {
    if (fake_get("launch_fails") != 0) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    if (function->name.rfind("explorer_observe", 0) == 0) return observe(arguments), CUDA_SUCCESS;
    fake_enqueue_kernel(config->hStream, arguments);
    const bool uses_pdl = config->numAttrs == 1 &&
                          config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                          config->attrs->value.programmaticStreamSerializationAllowed == 1;
    std::string words;
    for (void **each = arguments; *each != nullptr; ++each)
        words += std::to_string(*static_cast<std::uintptr_t *>(*each)) + ",";
    const auto sizes = [](unsigned x, unsigned y, unsigned z) {
        return std::to_string(x) + "x" + std::to_string(y) + "x" + std::to_string(z);
    };
    if (static_cast<int>(config->sharedMemBytes) > function->shared_limit) return CUDA_ERROR_INVALID_VALUE;
    fake_log(("kernel name=" + function->name + " blocks=" + std::to_string(config->gridDimX) +
              " grid=" + sizes(config->gridDimX, config->gridDimY, config->gridDimZ) +
              " block=" + sizes(config->blockDimX, config->blockDimY, config->blockDimZ) +
              " shared=" + std::to_string(config->sharedMemBytes) + " arguments=" + words +
              " stream=" + std::to_string(reinterpret_cast<std::uintptr_t>(config->hStream)) +
              " first=" + std::to_string(*static_cast<std::uintptr_t *>(arguments[0])) + (uses_pdl ? " pdl=1" : ""))
                 .c_str());
    return CUDA_SUCCESS;
}
}
