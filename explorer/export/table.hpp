// An exported plan's picks, between the program's terms and the runtime's.
#pragma once

#include "../native/runtime/route.hpp"
#include "values.hpp"

namespace explorer_plan::detail {

namespace rt = explorer_runtime;

inline constexpr std::array<rt::Word, 5> alignments{16, 8, 4, 2, 1};

inline rt::Word lowest_bit(std::uintptr_t bits) {
    bits |= 256U;  // cuBLAS tells no larger alignment apart
    return static_cast<rt::Word>(bits & (~bits + 1));
}

inline rt::Shape shape_of(const Problem &p) {
    rt::Shape x{p.m, p.n, p.k, p.batch, p.transa, p.transb, p.type_a, p.type_b, p.type_c, p.compute};
    const auto given = [](std::int64_t value, rt::Word packed) { return value == Problem::packed ? packed : value; };
    x.lda = given(p.lda, x.a().rows);
    x.ldb = given(p.ldb, x.b().rows);
    x.ldd = given(p.ldc, x.m);
    x.stride_a = given(p.stride_a, x.lda * x.a().cols);
    x.stride_b = given(p.stride_b, x.ldb * x.b().cols);
    x.stride_d = given(p.stride_c, x.ldd * x.n);
    x.indirect = p.pointer_array_alignment != 0 ? 1 : 0;
    x.epilogue = p.epilogue;
    x.bias_type = p.type_bias;
    x.scaling = rt::scaling_of(static_cast<rt::Word>(p.scaling), static_cast<rt::Word>(p.scaling_b));
    x.fast_accum = p.fast_accum ? 1 : 0;
    x.sm_count = p.sm_count;
    return x;
}

inline rt::Query query_of(const Problem &p, rt::Word alignment, rt::Word beta) {
    return {shape_of(p), alignment, beta, p.workspace_limit <= rt::no_workspace_bytes ? rt::takes_memory : rt::Word{0}};
}

struct Label {
    const char *name, *kernel;
};

class Table {
  public:
    // Only a file that nvcc has compiled has the functions.
    Table(const std::int64_t *words, std::size_t bytes, const Label *labels, const void *const *functions,
          std::size_t count)
        : runtime(std::make_shared<rt::Runtime>(rt::decode(words, bytes))), functions_(functions, functions + count) {
        const rt::Plan &plan = *runtime->plan;
        for (const rt::Pick &each : plan.picks) picks_.push_back(describe(each, labels[plan.number_of(each)]));
    }
    Table(const Table &) = delete;
    Table &operator=(const Table &) = delete;

    const std::shared_ptr<rt::Runtime> runtime;

    [[nodiscard]] const void *function(std::size_t number) const {
        return number < functions_.size() ? functions_[number] : nullptr;
    }

    [[nodiscard]] const Pick *described(const rt::Pick *pick) const {
        return pick != nullptr ? &picks_[static_cast<std::size_t>(runtime->plan->number_of(*pick))] : nullptr;
    }

    // Those that its calls can have, the widest first.
    static std::vector<rt::Word> alignments_of(const Problem &problem) {
        const auto *first =
            std::find(alignments.begin(), alignments.end(), lowest_bit(problem.pointer_array_alignment | 16U));
        return {first, alignments.end()};
    }

  private:
    static Pick describe(const rt::Pick &given, const Label &label) {
        const rt::Guard &guard = given.guard;
        const auto end = [&](rt::Axis axis, rt::Word of_range, rt::Word own) {
            return static_cast<int>(guard.sizes.axis == axis ? of_range : own);
        };
        const auto is_launch = [](const rt::Step &step) { return step.is_launch; };
        return {label.name,
                label.kernel,
                end(rt::along_batch, guard.sizes.first, guard.tuned.shape.batch),
                end(rt::along_batch, guard.sizes.last, guard.tuned.shape.batch),
                end(rt::along_n, guard.sizes.first, guard.tuned.shape.n),
                end(rt::along_n, guard.sizes.last, guard.tuned.shape.n),
                static_cast<int>(guard.sizes.step),
                std::any_of(given.steps.begin(), given.steps.end(), is_launch) ? Source::generated : Source::algo};
    }

    std::vector<const void *> functions_;
    std::vector<Pick> picks_;
};

}  // namespace explorer_plan::detail
