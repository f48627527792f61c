// What the fake driver, cuBLASLt and cuBLAS share. Device memory is host memory. A launch has ended on
// return, unless it is captured; but streams.cpp knows which launches a GPU could have run at one time.
#pragma once

#include <cstdint>
#include <string>

extern "C" {
// Counters of live objects and of calls, and the knobs by which a test makes a call fail. All begin at 0, or at the
// value of the environment variable FAKE_<name>.
std::int64_t fake_get(const char *name);
void fake_add(const char *name, std::int64_t amount);
void fake_set(const char *name, std::int64_t value);
// A line for each product and launch. They go to the file FAKE_LOG, or else are kept for fake_take_log.
void fake_log(const char *line);
const char *fake_take_log();
}

struct FakeMatrix {
    const void *data;
    int type, op;
    std::int64_t row_step, col_step, stride;  // of the matrix as it is stored
};

struct FakeProduct {
    std::int64_t m, n, k, batch;
    bool indirect;
    FakeMatrix a, b, c, d, bias;
    int scale_type;
    const void *alpha, *beta;
    bool relu;
    double scale;
    void *stream = nullptr;
    bool scalars_on_device = false;
    void *workspace = nullptr;  // it is overwritten
    std::size_t workspace_bytes = 0;
};

extern "C" {
void fake_multiply(const FakeProduct *product);
// On its stream. False if it only loads its kernel, as a launch on a new stream's uninitialised memory does.
bool fake_enqueue(const FakeProduct *product);
// Takes as many µs as the knob says, on the GPU's clock and on the host's.
void fake_take_time(const char *knob);
void fake_enqueue_kernel(void *stream, void **arguments);
// Counts a `load` of each kernel's first use, which on a GPU waits for all its work. It blocks while `gpu_is_busy`.
void fake_load(const char *kernel);
bool fake_capture_forbids();

// Of memory.cpp: the allocation that holds an address, if any.
struct FakeAllocation {
    char *first;
    std::size_t bytes;
    bool is_mapped;  // by the virtual memory API
};
FakeAllocation fake_allocation_at(const void *place);
// The memory is gone. Unless it was freed in a stream's order, a pending launch that uses it counts as a `race`.
void fake_forget(const FakeAllocation *allocation, bool is_in_order);
}
