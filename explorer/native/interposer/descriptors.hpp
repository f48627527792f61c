// Reading the descriptors of a cublasLtMatmul.
#pragma once

#include "cublas.hpp"

namespace explorer_runtime {

struct Descriptors {
    Handle operation, a, b, c, d;
};

struct Described {
    Word serial = 0;  // descriptors of one release that have the same differ in their addresses at most
    Shape shape;
    std::uint64_t problem = 0;  // a digest of the shape
    const void *bias = nullptr, *scale_a = nullptr, *scale_b = nullptr;
    Reason unsupported = Reason::none;  // what in them the runtime does not understand
    bool scalars_on_device = false;
    bool is_turned = false;  // D is row-major, so A and B change places
    bool c_differs = false;  // C lies otherwise than D
};

Described read_descriptors(int major, const Descriptors &given);

}  // namespace explorer_runtime
