// The few calls of the CUDA runtime that a header makes, on the fake driver.

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <cstdlib>
#include <string>

extern "C" {
cudaError_t cudaGetDevice(int *device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int *version) { return *version = 13000, cudaSuccess; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t *, const void *) { return cudaErrorInvalidDeviceFunction; }
cudaError_t cudaMalloc(void **memory, size_t bytes) { return *memory = std::aligned_alloc(256, bytes), cudaSuccess; }

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned release, unsigned long long,
                                             cudaDriverEntryPointQueryResult *) {
    void *driver = dlopen("libfake.so", RTLD_LAZY | RTLD_NOLOAD);
    *function = dlsym(driver, (name + std::string("_v2")).c_str());
    const bool is_too_new = name == std::string("cuGraphNodeGetDependencies") && release < 12030;
    if (*function == nullptr || is_too_new) *function = dlsym(driver, name);
    return cudaSuccess;
}
}
