// Why a call is left to cuBLAS, as a code. native/reasons.py has the wording of each.
#pragma once

#include "cuda.hpp"

namespace explorer_runtime {

// clang-format off
enum class Reason : Word {
    none, differs, forbidden, invalid, nothing_like_it, kept_default, stale, no_plan, unreadable_plan, no_context,
    too_many_rows, no_room_to_count, damaged_pick, workspace_limit, kernel_not_loaded, refused, alpha_on_device,
    beta_on_device, null_pointer, misaligned, other_context, green_context, alpha_is_zero, alpha_is_not_one, overlap,
    step_failed, invalid_stream, no_scratch, graph_scratch_limit, no_host_memory, invalid_handle, math_mode,
    classic_algo, vector_strides, varying_members, unlike_members, too_many_members, unaligned_members, null_descriptor,
    unreadable_descriptors, unknown_attribute, unknown_scales, mismatched_sizes, mismatched_batches, conjugate_alone,
    row_major_epilogue, row_major_scales, alpha_vector, alpha_type, c_type, c_layout, aux_layout
};
enum class Field : Word {
    groups, m, n, k, batch, dtype, dtype_b, out_dtype, compute, epilogue, bias_dtype, scaling, scaling_b, fast_accum,
    sm_count, indirect, beta, layout, lda, ldb, ldc, stride_a, stride_b, stride_c, align, array_align
};
// clang-format on

struct Miss {
    Reason code = Reason::none;
    Word got = 0;     // the call's value of a field that differs, the traits that it forbids, or an errno
    Word wanted = 0;  // the plan's value of that field
    Field field{};
};

}  // namespace explorer_runtime
