// A driver that tracks its objects and returns the real error codes. It is compiled against NVIDIA's own declarations.
// A kernel is logged and not run.

#include "fake.hpp"

#include <cuda.h>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <vector>

struct CUuserObject_st {
    void *data;
    CUhostFn destroy;
};
struct CUgraph_st {
    std::vector<CUuserObject> objects;
    cuuint64_t id;
};
struct CUfunc_st {
    std::string name;
};

namespace {

struct Driver {
    std::mutex lock;
    std::map<CUstream, CUgraph> captures;
    std::map<std::string, CUfunc_st> functions;
    cuuint64_t captured = 0;
};

Driver &driver() {
    static auto *const all = new Driver;
    return *all;
}

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_forbidden() {
    const std::lock_guard<std::mutex> held(driver().lock);
    return !driver().captures.empty() && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult allocate(CUdeviceptr *memory, size_t bytes) {
    if (is_forbidden()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (fake_get("out_of_memory") != 0) return CUDA_ERROR_OUT_OF_MEMORY;
    *memory = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
    fake_add("buffers", 1);
    return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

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

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    return std::swap(*mode, capture_mode), CUDA_SUCCESS;
}

// A stream that a test makes under the handle of an earlier one needs a new `streams_made`.
CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    *id = reinterpret_cast<std::uintptr_t>(stream) + (static_cast<unsigned long long>(fake_get("streams_made")) << 48U);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    const std::lock_guard<std::mutex> held(driver().lock);
    driver().captures[stream] = new CUgraph_st{{}, ++driver().captured};
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    const std::lock_guard<std::mutex> held(driver().lock);
    *graph = driver().captures.extract(stream).mapped();
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **, size_t *) {
    const std::lock_guard<std::mutex> held(driver().lock);
    const auto found = driver().captures.find(stream);
    *status = found != driver().captures.end() ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (found != driver().captures.end() && graph != nullptr) *id = (*graph = found->second)->id;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    for (CUuserObject object : graph->objects) cuUserObjectRelease(object, 1);
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *data, CUhostFn destroy, unsigned, unsigned flags) {
    if (flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
    return *object = new CUuserObject_st{data, destroy}, CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned) {
    object->destroy(object->data);
    delete object;
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned flags) {
    if (flags != CU_GRAPH_USER_OBJECT_MOVE) return CUDA_ERROR_INVALID_VALUE;
    return graph->objects.push_back(object), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    if (is_forbidden()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (fake_get("bad_image") != 0 || std::memcmp(image, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
    fake_add("modules", 1);
    return *module = reinterpret_cast<CUmodule>(&driver()), CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) {
    const std::lock_guard<std::mutex> held(driver().lock);
    return *function = &(driver().functions[name] = {name}), CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute attribute, int) {
    return attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    *value = fake_get("old_code") != 0 ? 80 : 90;
    return attribute == CU_FUNC_ATTRIBUTE_PTX_VERSION ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
    return *version = fake_get("old_driver") != 0 ? 12020 : 13000, CUDA_SUCCESS;
}

// The log has the first argument, which every kernel has.
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **) {
    if (fake_get("launch_fails") != 0) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    const bool early = config->numAttrs == 1 &&
                       config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                       config->attrs->value.programmaticStreamSerializationAllowed == 1;
    fake_log(("kernel name=" + function->name + " blocks=" + std::to_string(config->gridDimX) +
              " stream=" + std::to_string(reinterpret_cast<std::uintptr_t>(config->hStream)) +
              " first=" + std::to_string(*static_cast<std::uintptr_t *>(arguments[0])) + (early ? " early=1" : ""))
                 .c_str());
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *memory, size_t bytes) { return allocate(memory, bytes); }

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *given) {
    const CUmemPoolProps usual{
        CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}, nullptr, 0, 0, {}};
    if (std::memcmp(given, &usual, sizeof usual) != 0) return CUDA_ERROR_INVALID_VALUE;
    fake_add("pools", 1);
    return *pool = reinterpret_cast<CUmemoryPool>(&driver()), CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute attribute, void *) {
    return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return fake_set("pooled", 0), CUDA_SUCCESS; }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *memory, size_t bytes, CUmemoryPool, CUstream) {
    fake_set("pooled", 1);
    return allocate(memory, bytes);
}

CUresult cuMemFree(CUdeviceptr memory) { return cuMemFreeAsync(memory, nullptr); }

CUresult cuMemFreeAsync(CUdeviceptr memory, CUstream) {
    fake_add("buffers", -1);
    std::free(reinterpret_cast<void *>(memory));
    return CUDA_SUCCESS;
}
}
