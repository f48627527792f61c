// The stand-in for cublasLtMatmul.

#include "descriptors.hpp"
#include "stand_in.hpp"

namespace explorer_runtime {
namespace {

using AlgoBytes = decltype(Choice::algo);

// A program forbids splits of k when it asks the heuristic, and a call shows only the algo that came of that. So each
// algo is remembered with what the latest question that it answered had forbidden.
class Restrictions {
  public:
    void note(const Choice *answers, int count, Word forbidden) noexcept try {
        if (forbidden == 0 && !any_.load(std::memory_order_relaxed)) return;
        const std::lock_guard<std::mutex> held(lock_);
        any_ = true;
        for (int i = 0; i < count; ++i) forbidden_[answers[i].algo] = forbidden;
    } catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): an algo that is not known is forbidden most
    }

    Word of(const void *algo) {
        if (!any_.load(std::memory_order_relaxed) || algo == nullptr) return 0;
        const std::lock_guard<std::mutex> held(lock_);
        const auto found = forbidden_.find(read_as<AlgoBytes>(algo));
        return found != forbidden_.end() ? found->second : splits_k | rounds_partial_sums;
    }

  private:
    std::atomic<bool> any_{false};
    std::mutex lock_;
    std::map<AlgoBytes, Word> forbidden_;
};

Restrictions &restrictions() {
    static auto *const all = new Restrictions;  // never destroyed: a thread may multiply while the process exits
    return *all;
}

Original<int(Handle, Preference, void *, std::size_t, std::size_t *)> get_preference(
    "cublasLtMatmulPreferenceGetAttribute");

int note_answers(int status, int major, Handle preference, const Choice *answers, const int *count) {
    constexpr unsigned in_place = 1, in_compute_type = 2, in_output_type = 4;  // cublasLtReductionScheme_t
    unsigned allowed = 0;
    std::size_t written = 0;
    if (status != success || has_forked() ||
        get_preference(major, preference, Preference::reductions, &allowed, sizeof allowed, &written) != success)
        return status;
    const bool may_round = (allowed & in_place) != 0 && (allowed & in_output_type) != 0;
    restrictions().note(
        answers, *count,
        ((allowed & in_compute_type) != 0 ? Word{0} : splits_k) | (may_round ? Word{0} : rounds_partial_sums));
    return status;
}

void describe(Call &call, int major, Handle handle, const Descriptors &descriptors, const void *algo,
              const Operands &given) {
    const Described found = read_descriptors(major, descriptors);
    call.query.shape = found.shape;
    call.query.form = found.shape.indirect != 0 ? pointer_array_form : lt_form;
    call.scalars_on_device = found.scalars_on_device;
    call.foreign = found.foreign;
    call.query.forbidden = restrictions().of(algo);
    call.query.workspace = given.workspace != nullptr ? static_cast<Word>(given.workspace_bytes) : 0;
    call.operands = given;
    call.operands.bias = found.bias;
    call.operands.scale_a = found.scale_a;
    call.operands.scale_b = found.scale_b;
    if (found.is_turned) std::swap(call.operands.a, call.operands.b);
    if (handle == nullptr) call.foreign = "its handle is not valid";
    if (call.foreign == nullptr && found.c_differs && given.beta != nullptr &&
        beta_of(call.query.shape, given, call.scalars_on_device) != beta_zero)
        call.foreign = "its C lies otherwise than its D";
}

}  // namespace
}  // namespace explorer_runtime

// clang-format off
EXPLORER_PRODUCT(libcublasLt, cublasLtMatmul,
                 (void *handle, void *operation, const void *alpha, const void *a, void *of_a, const void *b, void *of_b,
                  const void *beta, const void *c, void *of_c, void *d, void *of_d, const void *algo, void *workspace,
                  std::size_t bytes, void *stream),
                 (handle, operation, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, algo, workspace, bytes, stream),
                 describe(call, major, handle, {operation, of_a, of_b, of_c != nullptr ? of_c : of_d, of_d}, algo,
                          {a, b, c, d, nullptr, nullptr, nullptr, alpha, beta, workspace, bytes, stream}))

EXPLORER_STAND_IN(libcublasLt, cublasLtMatmulAlgoGetHeuristic,
                  (void *handle, void *operation, void *of_a, void *of_b, void *of_c, void *of_d, void *preference,
                   int wanted, explorer_runtime::Choice *answers, int *count),
                  (handle, operation, of_a, of_b, of_c, of_d, preference, wanted, answers, count),
                  return note_answers(forward(), major, preference, answers, count);)
// clang-format on
