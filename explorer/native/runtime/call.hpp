// One GEMM as a caller asks for it: D = epilogue(alpha op(A) op(B) + beta C), column-major, `batch` times.
// native/calls.py has the same structs for Python.
#pragma once

#include "reasons.hpp"

#include <algorithm>
#include <cstring>
#include <initializer_list>

namespace explorer_runtime {

enum Scaling : Word { unscaled, by_tensor, by_vector, by_vec128, by_block128, by_mx, by_nvfp4, scaling_base = 8 };
// Which function the program calls.
enum Form : Word { unknown_form = -1, strided_form, pointer_array_form, lt_form, gemm_form, grouped_form };
enum Beta : Word { beta_zero, beta_other, beta_on_device };
// What a pick may do that a call may forbid. native/calls.py explains each.
enum Trait : Word {
    splits_k = 1,
    rounds_partial_sums = 2,
    replaces_algo = 4,
    misreads_device_scalars = 8,
    takes_memory = 16
};
inline constexpr Word changes_bits = splits_k | replaces_algo | takes_memory;  // which every pick may do

// A workspace this small counts as none. PyTorch's is given in KiB, and programs set it to 1 to rule out split-K.
inline constexpr std::size_t no_workspace_bytes = 1024;

inline constexpr Word max_alignment = 16;  // no kernel asks for more
inline constexpr Word usual_type = -1;
inline constexpr Word max_members = 4096;  // of a grouped call

constexpr bool is_complex(Word type) { return type == c64 || type == c128; }
// Or narrower still: the types that come with scales.
constexpr bool is_fp8(Word type) { return type == e4m3 || type == e5m2 || type == e2m1; }

constexpr Word scaling_of(Word a, Word b) { return a + (b == a ? 0 : scaling_base * b); }

// In bytes, rounded up; 0 for a type that is not known.
constexpr Word size_of(Word type) {
    switch (type) {
    case e2m1:
    case i8:
    case e4m3:
    case e5m2: return 1;
    case f16:
    case bf16: return 2;
    case f32:
    case i32: return 4;
    case f64:
    case c64: return 8;
    case c128: return 16;
    default: return 0;
    }
}

// An operand as it lies in memory, before any transposition. Sizes are in elements.
struct Matrix {
    Word type, rows, cols, ld, stride;
};

// All of a GEMM but its pointers and scalars. C lies as D does.
struct Shape {
    Word m = 0, n = 0, k = 0, batch = 1;
    Word op_a = as_stored, op_b = as_stored;
    Word type_a = f32, type_b = f32, type_d = f32, compute = in_f32;
    Word lda = 0, ldb = 0, ldd = 0;
    Word stride_a = 0, stride_b = 0, stride_d = 0;
    Word indirect = 0;  // the operands are device arrays of pointers, and the strides mean nothing
    Word epilogue = no_epilogue, bias_type = usual_type;
    Word scaling = unscaled;  // A's, and B's in the next digit if it differs
    Word fast_accum = 0, sm_count = 0;
    Word groups = 0;  // of a grouped call, a digest of its members' n. It is indirect, and `n` is their sum

    [[nodiscard]] Matrix a() const {
        return op_a == as_stored ? Matrix{type_a, m, k, lda, stride_a} : Matrix{type_a, k, m, lda, stride_a};
    }
    [[nodiscard]] Matrix b() const {
        return op_b == as_stored ? Matrix{type_b, k, n, ldb, stride_b} : Matrix{type_b, n, k, ldb, stride_b};
    }
    [[nodiscard]] Matrix d() const { return {type_d, m, n, ldd, stride_d}; }

    // FP8 output has no C of its own type.
    [[nodiscard]] constexpr Word type_c() const { return is_fp8(type_d) ? bf16 : type_d; }
    [[nodiscard]] constexpr bool has_bias() const { return (epilogue & with_bias) != 0; }
    [[nodiscard]] constexpr bool has_bias_gradient() const { return epilogue == sums_of_a || epilogue == sums_of_b; }
    [[nodiscard]] constexpr bool has_bias_vector() const { return has_bias() || has_bias_gradient(); }
    [[nodiscard]] constexpr bool has_epilogue_operand() const { return has_bias_vector() || epilogue == gelu_gradient; }
    [[nodiscard]] constexpr Word scaling_a() const { return scaling % scaling_base; }
    [[nodiscard]] constexpr Word scaling_b() const { return scaling < scaling_base ? scaling : scaling / scaling_base; }
    [[nodiscard]] constexpr Word usual_bias_type() const { return is_fp8(type_a) && type_d != f16 ? bf16 : type_d; }
    [[nodiscard]] constexpr Word actual_bias_type() const {
        return !has_bias_vector() || bias_type == usual_type ? usual_bias_type() : bias_type;
    }

    // Of alpha and beta.
    [[nodiscard]] constexpr Word scale_type() const {
        if (is_complex(type_a)) return type_a;
        const Word plain = compute - compute % 2;
        return plain == in_f16 ? f16 : plain == in_f64 ? f64 : plain == in_i32 ? i32 : f32;
    }

    // Any other is left to the library, whose error the program may expect.
    [[nodiscard]] bool is_valid() const {
        const auto holds = [](const Matrix &x) { return x.ld >= x.rows && x.stride >= 0 && size_of(x.type) > 0; };
        return std::min({m, n, k, batch}) > 0 && std::min(op_a, op_b) >= as_stored &&
               std::max(op_a, op_b) <= conjugated && holds(a()) && holds(b()) && holds(d());
    }
};

// What decides which pick serves a call.
struct Query {
    Shape shape;
    Word alignment = max_alignment;  // that all its matrices and its bias have
    Word beta = beta_zero;
    Word forbidden = 0;  // traits
    // These two only choose among picks that all would serve.
    Word form = unknown_form, workspace = 0;

    // Such a call counts on a row getting the same bits at any batch size, which only the default call can ensure.
    [[nodiscard]] bool needs_default_bits() const { return (forbidden & changes_bits) != 0; }
};

struct Operands {
    const void *a = nullptr, *b = nullptr, *c = nullptr;
    void *d = nullptr;
    const void *bias = nullptr;  // or its gradient, which is written; or GELU's input, which lies as D does
    const void *scale_a = nullptr, *scale_b = nullptr;
    const void *alpha = nullptr, *beta = nullptr;
    void *workspace = nullptr;  // memory that no overlapping call uses. It is the scratch, if it has room
    std::size_t workspace_bytes = 0;
    Handle stream = nullptr;
};

// Alpha and beta as a generated kernel takes them: values in the scale type, or where they lie on the device.
struct alignas(16) Scalars {
    std::array<unsigned char, 16> alpha{}, beta{};
    const void *alpha_at = nullptr, *beta_at = nullptr;
};

inline Scalars scalars_of(const Query &query, const Operands &x) {
    Scalars made;
    if (query.beta == beta_on_device) return {{}, {}, x.alpha, x.beta};
    const auto bytes = static_cast<std::size_t>(size_of(query.shape.scale_type()));
    std::memcpy(made.alpha.data(), x.alpha, bytes);
    std::memcpy(made.beta.data(), x.beta, bytes);
    return made;
}

inline Scalars one_and_zero(Word type) {
    Scalars made;
    const auto store = [&](auto one) { std::memcpy(made.alpha.data(), &one, sizeof one); };
    if (type == f16) store(std::uint16_t{0x3c00});
    else if (type == i32) store(std::int32_t{1});
    else if (type == f64 || type == c128) store(1.0);
    else store(1.0F);
    return made;
}

inline std::uintptr_t address(const void *pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

template <typename T> T read_as(const void *pointer, std::size_t index = 0) {
    T value;
    std::memcpy(&value, static_cast<const char *>(pointer) + index * sizeof value, sizeof value);
    return value;
}

// Of a scalar in host memory.
inline bool is_zero(const void *scalar, Word type) {
    switch (type) {
    case f16: return (read_as<std::uint16_t>(scalar) & 0x7fffU) == 0;
    case i32: return read_as<std::int32_t>(scalar) == 0;
    case f32: return read_as<float>(scalar) == 0;
    case f64: return read_as<double>(scalar) == 0;
    case c64: return read_as<float>(scalar) == 0 && read_as<float>(scalar, 1) == 0;
    default: return read_as<double>(scalar) == 0 && read_as<double>(scalar, 1) == 0;
    }
}

inline bool is_one(const void *scalar, Word type) {
    return type == f32 ? read_as<float>(scalar) == 1 : type == f64 && read_as<double>(scalar) == 1;
}

inline Word beta_of(const Shape &shape, const Operands &x, bool on_device) {
    return on_device ? beta_on_device : is_zero(x.beta, shape.scale_type()) ? beta_zero : beta_other;
}

// The host cannot read an array of pointers, so of those it knows only what the caller has `promised`.
inline Word alignment_of(const Shape &shape, const Operands &x, Word beta, Word promised) {
    std::uintptr_t bits = max_alignment;
    if (shape.indirect != 0) bits |= static_cast<std::uintptr_t>(promised);
    else bits |= address(x.a) | address(x.b) | address(x.d) | (beta == beta_zero ? 0 : address(x.c));
    if (shape.has_epilogue_operand()) bits |= address(x.bias);
    return static_cast<Word>(bits & (~bits + 1));
}

}  // namespace explorer_runtime
