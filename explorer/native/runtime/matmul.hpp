// One cuBLASLt call, with its descriptors made and its algo checked.
#pragma once

#include "plan.hpp"

#include <atomic>

#define EXPLORER_TRY(call)                              \
    do {                                                \
        if (const int outcome = (call)) return outcome; \
    } while (false)

namespace explorer_runtime {

class Matmul {
  public:
    // It may be run from several threads at once, and with any handle of the same device.
    Matmul(const Api &api, const MatmulStep &step, bool scalars_on_device)
        : api_(api), step_(step), scalars_on_device_(scalars_on_device) {}

    // With `algo_of`, it takes the algo that that call has found in place of its step's.
    int prepare(Handle handle, const Matmul *algo_of = nullptr) {
        const Shape &x = step_.shape;
        EXPLORER_TRY(describe_operation(operation_));
        EXPLORER_TRY(describe(a_, x.a()));
        EXPLORER_TRY(describe(b_, x.b()));
        EXPLORER_TRY(describe(d_, x.d()));
        if (x.type_c() != x.type_d) EXPLORER_TRY(describe(c_, {x.type_c(), x.m, x.n, x.ldd, x.stride_d}));
        if (algo_of != nullptr) return check(handle, algo_of->choice_.algo);
        EXPLORER_TRY(step_.by_heuristic != 0 ? ask_heuristic(handle) : rebuild_algo(handle));
        return workspace() <= static_cast<std::size_t>(step_.workspace_limit) ? success : not_supported;
    }

    [[nodiscard]] std::size_t workspace() const { return choice_.workspace; }

    // The pointers to a bias and to scales live in the descriptor. A thread that finds it in use makes its own, since
    // the other thread's launch may be waiting for the GPU.
    int run(Handle handle, const Operands &x) {
        if (!step_.shape.has_epilogue_operand() && step_.shape.scaling == unscaled)
            return run(handle, operation_.get(), x);
        if (is_in_use_.exchange(true, std::memory_order_acquire)) {
            Owned own;
            EXPLORER_TRY(describe_operation(own));
            return run(handle, own.get(), x);
        }
        const int status = run(handle, operation_.get(), x);
        is_in_use_.store(false, std::memory_order_release);
        return status;
    }

  private:
    struct Destroy {
        int (*function)(Handle);
        void operator()(Handle handle) const { function(handle); }
    };
    using Owned = std::unique_ptr<void, Destroy>;

    static int narrow(Word value) { return static_cast<int>(value); }
    [[nodiscard]] Handle c() const { return c_ ? c_.get() : d_.get(); }

    int run(Handle handle, Handle operation, const Operands &x) const {
        EXPLORER_TRY(point_at(operation, x.bias, x.scale_a, x.scale_b));
        // A C of another type is never read, and the library refuses one pointer under two descriptions.
        return api_.matmul(handle, operation, x.alpha, x.a, a_.get(), x.b, b_.get(), x.beta, c_ ? nullptr : x.c, c(),
                           x.d, d_.get(), choice_.algo.data(), workspace() > 0 ? x.workspace : nullptr, workspace(),
                           x.stream);
    }

    template <typename T> int set(Handle operation, Attribute attribute, T value) const {
        return api_.set_operation(operation, attribute, static_cast<const void *>(&value), sizeof(T));
    }

    int describe_operation(Owned &owner) const {
        const Shape &x = step_.shape;
        Handle made = nullptr;
        EXPLORER_TRY(api_.create_operation(&made, narrow(x.compute), narrow(x.scale_type())));
        owner = Owned(made, {api_.destroy_operation});
        EXPLORER_TRY(set(made, Attribute::op_a, narrow(x.op_a)));
        EXPLORER_TRY(set(made, Attribute::op_b, narrow(x.op_b)));
        EXPLORER_TRY(set(made, Attribute::epilogue, narrow(x.epilogue)));
        EXPLORER_TRY(set(made, Attribute::sm_count, narrow(x.sm_count)));
        if (scalars_on_device_ && step_.scaled != 0) EXPLORER_TRY(set(made, Attribute::pointer_mode, 1));
        if (x.actual_bias_type() != x.usual_bias_type())
            EXPLORER_TRY(set(made, Attribute::bias_type, narrow(x.bias_type)));
        if (x.fast_accum != 0) EXPLORER_TRY(set(made, Attribute::fast_accum, std::int8_t{1}));
        EXPLORER_TRY(set_scale_mode(made, Attribute::scale_mode_a, x.scaling_a()));
        EXPLORER_TRY(set_scale_mode(made, Attribute::scale_mode_b, x.scaling_b()));
        if (x.epilogue == gelu_gradient) {
            EXPLORER_TRY(set(made, Attribute::aux_ld, x.ldd));
            if (x.batch > 1) EXPLORER_TRY(set(made, Attribute::aux_stride, x.stride_d));
        }
        // The library's checks look at these pointers without following them; each call sets its own.
        const void *any = reinterpret_cast<const void *>(std::uintptr_t{1} << 44);
        return point_at(made, any, any, any);
    }

    // Older releases lack the attribute, so its default is not set.
    int set_scale_mode(Handle operation, Attribute attribute, Word scaling) const {
        if (scaling < unscaled || scaling > by_nvfp4) return invalid_value;
        return scaling > by_tensor ? set(operation, attribute, scale_modes[static_cast<std::size_t>(scaling)])
                                   : success;
    }

    int point_at(Handle operation, const void *bias, const void *scale_a, const void *scale_b) const {
        if (step_.shape.has_bias_vector()) EXPLORER_TRY(set(operation, Attribute::bias, bias));
        if (step_.shape.epilogue == gelu_gradient) EXPLORER_TRY(set(operation, Attribute::aux, bias));
        if (step_.shape.scaling == unscaled) return success;
        EXPLORER_TRY(set(operation, Attribute::scale_a, scale_a));
        return set(operation, Attribute::scale_b, scale_b);
    }

    int describe(Owned &owner, const Matrix &x) const {
        Handle made = nullptr;
        EXPLORER_TRY(api_.create_layout(&made, narrow(x.type), x.rows, x.cols, x.ld));
        owner = Owned(made, {api_.destroy_layout});
        const auto put = [&](LayoutAttribute attribute, auto value) {
            return api_.set_layout(made, attribute, &value, sizeof value);
        };
        EXPLORER_TRY(put(LayoutAttribute::batch, narrow(step_.shape.batch)));
        if (step_.shape.indirect != 0) return put(LayoutAttribute::batch_mode, 1);
        return step_.shape.batch > 1 ? put(LayoutAttribute::stride, x.stride) : success;
    }

    // The library's own struct is valid for one version only, so it is made anew from the fields.
    int rebuild_algo(Handle handle) {
        constexpr int first_of_16_bits = 7, named_fields = 9, scheduling_mode = 10;
        const Shape &x = step_.shape;
        decltype(choice_.algo) algo{};
        EXPLORER_TRY(api_.init_algo(handle, narrow(x.compute), narrow(x.scale_type()), narrow(x.type_a),
                                    narrow(x.type_b), narrow(x.type_c()), narrow(x.type_d), narrow(step_.algo[0]),
                                    algo.data()));
        for (int field = 1; field < named_fields; ++field) {
            const int wide = narrow(step_.algo[static_cast<std::size_t>(field)]);
            const auto small = static_cast<std::uint16_t>(wide);
            EXPLORER_TRY(field < first_of_16_bits ? api_.set_algo(algo.data(), field, &wide, sizeof wide)
                                                  : api_.set_algo(algo.data(), field, &small, sizeof small));
        }
        const auto mode = static_cast<std::uint16_t>(step_.algo.back());
        if (mode != 0) EXPLORER_TRY(api_.set_algo(algo.data(), scheduling_mode, &mode, sizeof mode));
        return check(handle, algo);
    }

    int check(Handle handle, const decltype(Choice::algo) &algo) {
        EXPLORER_TRY(
            api_.check_algo(handle, operation_.get(), a_.get(), b_.get(), c(), d_.get(), algo.data(), &choice_));
        choice_.algo = algo;  // the check leaves this field alone
        return success;
    }

    int ask_heuristic(Handle handle) {
        Handle made = nullptr;
        EXPLORER_TRY(api_.create_preference(&made));
        const Owned owner(made, {api_.destroy_preference});
        EXPLORER_TRY(api_.set_preference(made, Preference::workspace, &step_.workspace_limit, sizeof(Word)));
        const int alignment = narrow(step_.alignment);
        for (int operand = 0; operand < 4; ++operand) {
            const auto which = static_cast<Preference>(static_cast<int>(Preference::alignment_a) + operand);
            EXPLORER_TRY(api_.set_preference(made, which, &alignment, sizeof alignment));
        }
        int found = 0;
        EXPLORER_TRY(
            api_.heuristic(handle, operation_.get(), a_.get(), b_.get(), c(), d_.get(), made, 1, &choice_, &found));
        return found > 0 ? success : not_supported;
    }

    const Api &api_;
    MatmulStep step_;
    bool scalars_on_device_;
    Owned operation_, a_, b_, c_, d_;
    Choice choice_;
    std::atomic<bool> is_in_use_{false};
};

}  // namespace explorer_runtime

#undef EXPLORER_TRY
