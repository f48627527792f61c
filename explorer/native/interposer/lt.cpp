// The hook for cublasLtMatmul.

#include "descriptors.hpp"
#include "hash.hpp"
#include "hook.hpp"
#include "offers.hpp"

namespace explorer_runtime {
namespace {

void describe(Call &call, int major, Handle handle, const Descriptors &descriptors, const void *algo,
              const Operands &given, std::size_t workspace) {
    const Described found = read_descriptors(major, descriptors);
    call.query.shape = found.shape;
    call.query.form = found.shape.indirect != 0 ? pointer_array_form : lt_form;
    call.scalars_on_device = found.scalars_on_device;
    call.unsupported = found.unsupported;
    call.handle = handle;
    if (algo != nullptr && found.unsupported == Reason::none) {
        call.algo = digest_of(read_as<decltype(Choice::algo)>(algo));
        call.query.forbidden = offers().forbidden_with(found.problem, call.algo);
    }
    call.query.workspace = static_cast<Word>(workspace);
    call.operands = given;
    call.operands.bias = found.bias;
    call.operands.scale_a = found.scale_a;
    call.operands.scale_b = found.scale_b;
    if (found.is_turned) std::swap(call.operands.a, call.operands.b);
    if (handle == nullptr) call.unsupported = Reason::invalid_handle;
    if (call.unsupported == Reason::none && found.c_differs && given.beta != nullptr &&
        beta_of(call.query.shape, given, call.scalars_on_device) != beta_zero)
        call.unsupported = Reason::c_layout;
}

}  // namespace
}  // namespace explorer_runtime

// clang-format off
EXPLORER_GEMM_HOOK(libcublasLt, cublasLtMatmul,
                 (void *handle, void *operation, const void *alpha, const void *a, void *of_a, const void *b, void *of_b,
                  const void *beta, const void *c, void *of_c, void *d, void *of_d, const void *algo, void *workspace,
                  std::size_t bytes, void *stream),
                 (handle, operation, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, algo, workspace, bytes, stream),
                 describe(call, major, handle, {operation, of_a, of_b, of_c != nullptr ? of_c : of_d, of_d}, algo,
                          {a, b, c, d, nullptr, nullptr, nullptr, alpha, beta, nullptr, 0, stream},
                          workspace != nullptr ? bytes : 0))
// clang-format on
