// What the fake driver, cuBLASLt and cuBLAS share. Device memory is host memory, and every call has ended on return.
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
};

extern "C" void fake_multiply(const FakeProduct *product);
