// From a call to its pick's steps. No call waits for the GPU or ends the program.
#pragma once

#include "launch.hpp"
#include "match.hpp"
#include "runtime.hpp"

#include <functional>
#include <limits>

namespace explorer_runtime {

// A call is `declined` if something goes wrong while the default call can still give the right result, and the caller
// then makes that call. Once a step may have overwritten the C that it would read, a failure is the call's status.
struct Outcome {
    Reason declined = Reason::none;
    Word status = success;
};

// What a caller brings, if it has it.
struct Resources {
    Handle lt_handle = nullptr;                                  // a classic handle serves too
    std::function<Handle(std::size_t)> compiled_in;              // a kernel by its number
    std::size_t room = std::numeric_limits<std::size_t>::max();  // a pick that needs more memory is passed over
};

// The first pick that admits a query and can run on the device, ready to launch from any thread; or why there is none.
class Route {
  public:
    Route(std::shared_ptr<Runtime> runtime, Device &device, const Query &query, const Resources &resources = {})
        : runtime_(std::move(runtime)), device_(device), query_(query) {
        runtime_->meet(device);
        const Plan &plan = *runtime_->plan;
        const Staleness stale = device.staleness(plan.tuned_on);
        const RelaxedCapture relaxed(device.api);
        for (const Pick *each : admitting(plan, query)) {
            if (each->steps.empty()) {
                if (why_not_ == Reason::none) why_not_ = Reason::kept_default;
                return;
            }
            has_steps_ = true;
            if (stale.rules_out(*each)) {
                why_not_ = Reason::stale;
            } else if (prepare(*each, resources)) {
                pick_ = each;
                extents_ = {extent_of(query.shape.a()), extent_of(query.shape.b()), extent_of(query.shape.d())};
                return;
            }
        }
    }

    [[nodiscard]] const Pick *pick() const { return pick_; }
    // The scratch and the library's workspace together.
    [[nodiscard]] std::size_t memory_needed() const { return pick_ != nullptr ? workspace_at_ + workspace_ : 0; }
    // Whether a pick's guard admits the query, be it runnable on this device or not.
    [[nodiscard]] bool may_serve_elsewhere() const { return has_steps_; }
    // Where there is no pick: the status with which cuBLASLt refused one, and the reason.
    [[nodiscard]] int refusal() const { return refusal_; }
    [[nodiscard]] Miss miss() const {
        return why_not_ != Reason::none ? Miss{why_not_} : nearest_miss(*runtime_->plan, query_);
    }

    // Has the library load the kernels of the pick's algos.
    void warm_up(WarmUp &with) const {
        for (const Prepared &each : steps_)
            if (pick_ != nullptr && each.matmul) with.run(each.step->matmul, query_.beta);
    }

    // On the handle that the route was made with, which must still be alive.
    [[nodiscard]] Outcome launch(const Operands &x) const { return launch_in(device_.api.context(), handle_, x); }

    // For a caller that has just asked which context is current, and has a handle of that context.
    [[nodiscard]] Outcome launch_in(std::uint64_t context, Handle handle, Operands x) const {
        GraphScratch::free_abandoned();
        if (context != device_.context) return {Reason::other_context};
        if (query_.beta == beta_zero) x.c = x.d;
        if (const Reason obstacle = obstacle_in(x); obstacle != Reason::none) return {obstacle};
        // With a beta of 0, C need not be a valid pointer.
        if (query_.beta == beta_on_device && always_reads_c_ && x.c != x.d)
            return {Reason::beta_on_device, not_supported};
        const std::size_t needed = memory_needed();
        if (needed == 0 || (x.workspace != nullptr && x.workspace_bytes >= needed && address(x.workspace) % unit == 0))
            return launch_steps(handle, x);
        const void *output = query_.shape.indirect != 0 ? nullptr : x.d;
        const Lease lease(device_.scratch, {needed, output, !runtime_->plan->is_being_measured}, x.stream);
        x.workspace = lease.memory();
        return x.workspace != nullptr ? launch_steps(handle, x) : Outcome{lease.why_not()};
    }

  private:
    static constexpr std::size_t unit = 256;  // the alignment that cuBLASLt asks of a workspace

    struct Prepared {
        const Step *step;
        bool writes_d;
        std::optional<Launch> launch{};
        std::unique_ptr<Matmul> matmul{};
        Scalars plain{};  // for a GEMM that the caller's alpha and beta do not scale
    };

    struct Extents {
        std::uintptr_t a = 0, b = 0, d = 0;  // in bytes
    };

    [[nodiscard]] Outcome launch_steps(Handle handle, const Operands &x) const {
        // D may be written in part, and the default call then writes it again, unless that reads it as C.
        const bool reads_d = query_.beta != beta_zero && (x.c == x.d || query_.shape.indirect != 0);
        bool has_written = false;
        for (const Prepared &each : steps_) {
            const int status = each.launch ? each.launch->run(x, scalars_of(query_, x)) : multiply(handle, each, x);
            const bool was_refused =
                each.matmul ? status == not_supported || status == invalid_value : status != success;
            has_written = has_written || (!was_refused && each.writes_d);
            if (status != success) return {has_written && reads_d ? Reason::none : Reason::step_failed, status};
        }
        return {};
    }

    // The library's documents leave open whether alpha scales a bias's gradient too.
    [[nodiscard]] bool needs_alpha_of_one(const Pick &pick) const {
        return query_.shape.has_bias_gradient() && pick.steps.size() > 1;
    }

    bool prepare(const Pick &given, const Resources &resources) {
        steps_.clear();
        if (needs_alpha_of_one(given) && query_.beta == beta_on_device) {
            why_not_ = Reason::alpha_on_device;
            refusal_ = not_supported;
            return false;
        }
        why_not_ = Reason::damaged_pick;
        sized_ = sized_for(*runtime_->plan, given, query_.shape);
        if (!sized_) return false;
        const Pick &pick = *sized_;
        workspace_ = 0;
        always_reads_c_ = false;
        workspace_at_ = (static_cast<std::size_t>(pick.scratch) + unit - 1) / unit * unit;
        for (const Step &step : pick.steps) {
            steps_.push_back({&step, step.writes_d()});
            always_reads_c_ = always_reads_c_ || step.always_reads_c();
            if (!(step.is_launch ? load(steps_.back(), resources) : describe(steps_.back(), resources))) return false;
        }
        why_not_ = Reason::workspace_limit;
        return workspace_at_ + workspace_ <= resources.room;
    }

    bool load(Prepared &into, const Resources &resources) {
        const auto number = static_cast<std::size_t>(into.step->launch.kernel);
        Handle function =
            resources.compiled_in ? resources.compiled_in(number) : device_.function(runtime_->plan->kernels[number]);
        why_not_ = Reason::kernel_not_loaded;
        return into.launch.emplace(device_.api, *into.step, function).prepare(&into == steps_.data());
    }

    bool describe(Prepared &into, const Resources &resources) {
        handle_ = resources.lt_handle != nullptr ? resources.lt_handle : device_.lt_handle();
        into.matmul = std::make_unique<Matmul>(device_.api, into.step->matmul, query_.beta == beta_on_device);
        into.plain = one_and_zero(into.step->matmul.shape.scale_type());
        refusal_ = handle_ != nullptr ? into.matmul->prepare(handle_) : not_initialized;
        why_not_ = Reason::refused;
        workspace_ = std::max(workspace_, into.matmul->workspace());
        return refusal_ == success;
    }

    [[nodiscard]] Reason obstacle_in(const Operands &x) const {
        const Shape &shape = query_.shape;
        if (pick_ == nullptr) return Reason::nothing_like_it;
        for (const void *pointer : {x.a, x.b, x.c, static_cast<const void *>(x.d), x.alpha, x.beta})
            if (pointer == nullptr) return Reason::null_pointer;
        if (shape.has_epilogue_operand() && x.bias == nullptr) return Reason::null_pointer;
        if (alignment_of(shape, x, query_.beta, query_.alignment) < pick_->guard.tuned.alignment)
            return Reason::misaligned;
        if (device_.api.is_green(x.stream)) return Reason::green_context;
        // BLAS then reads neither A nor B, so their NaNs must not show.
        if (query_.beta != beta_on_device && is_zero(x.alpha, shape.scale_type())) return Reason::alpha_is_zero;
        if (needs_alpha_of_one(*pick_) && !is_one(x.alpha, shape.scale_type())) return Reason::alpha_is_not_one;
        const auto overlaps = [&](const void *input, std::uintptr_t bytes) {
            return address(input) < address(x.d) + extents_.d && address(x.d) < address(input) + bytes;
        };
        const bool in_place = overlaps(x.a, extents_.a) || overlaps(x.b, extents_.b) ||
                              (shape.epilogue == gelu_gradient && overlaps(x.bias, extents_.d)) ||
                              (x.c != x.d && overlaps(x.c, extents_.d));
        return in_place ? Reason::overlap : Reason::none;
    }

    // Of an array of pointers only the start is compared.
    [[nodiscard]] std::uintptr_t extent_of(const Matrix &x) const {
        const Word elements = (query_.shape.batch - 1) * x.stride + (x.cols - 1) * x.ld + x.rows;
        return query_.shape.indirect != 0 ? 1 : static_cast<std::uintptr_t>(elements * size_of(x.type));
    }

    [[nodiscard]] int multiply(Handle handle, const Prepared &prepared, const Operands &x) const {
        const MatmulStep &step = prepared.step->matmul;
        Operands own = x;
        own.a = resolve(step.a, x);
        own.b = resolve(step.b, x);
        own.c = resolve(step.c, x);
        own.d = resolve(step.d, x);
        own.bias = resolve(step.bias, x);
        own.workspace = resolve({slot_scratch, static_cast<Word>(workspace_at_)}, x);
        if (step.scaled == 0) {
            own.alpha = prepared.plain.alpha.data();
            own.beta = prepared.plain.beta.data();
        }
        return prepared.matmul->run(handle, own);
    }

    std::shared_ptr<Runtime> runtime_;
    Device &device_;
    Query query_;
    Handle handle_ = nullptr;
    const Pick *pick_ = nullptr;
    Extents extents_;
    std::optional<Pick> sized_;  // its steps at the query's size
    std::vector<Prepared> steps_;
    std::size_t workspace_at_ = 0, workspace_ = 0;
    Reason why_not_ = Reason::none;
    int refusal_ = success;
    bool has_steps_ = false, always_reads_c_ = false;
};

}  // namespace explorer_runtime
