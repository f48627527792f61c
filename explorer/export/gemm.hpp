// One problem of an exported plan, on the runtime.
#pragma once

#include "table.hpp"

#include <cuda_fp16.h>
#include <cuda_runtime_api.h>

namespace explorer_plan {
namespace detail {

// The cuBLASLt that the program is linked to, and the driver beneath its CUDA runtime. Null if there is none.
inline const rt::Api *linked_api() {
    static const rt::Api *const found = []() -> const rt::Api * {
        static rt::Api api;
        const auto in_driver = [](unsigned release) {
            return [release](const std::string &symbol) {
                const std::string name = symbol.substr(0, symbol.find("_v2"));
                void *function = nullptr;
#if CUDART_VERSION >= 12050
                int driver = 0;
                if (cudaDriverGetVersion(&driver) == cudaSuccess && static_cast<unsigned>(driver) >= release)
                    cudaGetDriverEntryPointByVersion(name.c_str(), &function, release, cudaEnableLegacyStream, nullptr);
#else
                if (release <= CUDART_VERSION) cudaGetDriverEntryPoint(name.c_str(), &function, cudaEnableLegacyStream);
#endif
                return function;
            };
        };
        const auto in_lt = [](const std::string &name) -> void * {
#define EXPLORER_LINKED(member, symbol, parameters) \
    if (name == #symbol) return reinterpret_cast<void *>(&(symbol));
            EXPLORER_LT_FUNCTIONS(EXPLORER_LINKED)
#undef EXPLORER_LINKED
            return nullptr;
        };
        api.find_newer_driver(in_driver(12040));
        return api.find_driver(in_driver(12000)) && api.find_lt(in_lt) ? &api : nullptr;
    }();
    return found;
}

// In the type that cuBLASLt wants. An imaginary part stays zero.
inline void store_scalar(std::array<unsigned char, 16> &bytes, rt::Word type, double value) {
    const auto store = [&](auto typed) { std::memcpy(bytes.data(), &typed, sizeof typed); };
    if (type == rt::f16) store(__half_raw(__double2half(value)).x);
    else if (type == rt::i32) store(static_cast<std::int32_t>(value));
    else if (type == rt::f64 || type == rt::c128) store(value);
    else store(static_cast<float>(value));
}

}  // namespace detail

// One problem, ready to run on the device that was current when it was prepared. For one thread at a time.
class Gemm {
  public:
    // Null where the plan holds. Else what differs here, such as "GPU", and every call takes the heuristic; but where
    // only the cuBLASLt version differs, generated kernels still run.
    [[nodiscard]] const char *stale() const { return stale_; }
    // What runs on the best aligned pointers that have a pick; null for the heuristic.
    [[nodiscard]] const Pick *pick() const { return pick_; }
    // What the latest run() took.
    [[nodiscard]] Source last_source() const { return last_source_; }
    [[nodiscard]] const Pick *last_pick() const { return last_pick_; }
    [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }

    // Allocates no device memory and waits for nothing. Calls that may overlap need a workspace each.
    cublasStatus_t run(const Operands &x, void *workspace, std::size_t workspace_size, cudaStream_t stream) {
        namespace rt = explorer_runtime;
        if (api_ == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
        const bool lacks_operand = !x.a || !x.b || !x.c || (shape_.has_epilogue_operand() && !x.bias);
        if (lacks_operand || (x.scalars_on_device && (!x.alpha || !x.beta)) || workspace_size < workspace_bytes_ ||
            (workspace_size > 0 && !workspace))
            return CUBLAS_STATUS_INVALID_VALUE;
        if (api_->context() == 0)
            cudaSetDevice(ordinal_);  // the CUDA runtime gives a thread its context only on demand
        rt::Operands call{x.a,
                          x.b,
                          x.c_in ? x.c_in : x.c,
                          x.c,
                          x.bias,
                          x.scale_a,
                          x.scale_b,
                          x.alpha ? x.alpha : scalars_.alpha.data(),
                          x.beta ? x.beta : scalars_.beta.data(),
                          workspace,
                          workspace_size,
                          stream};
        const rt::Word beta = rt::beta_of(shape_, call, x.scalars_on_device);
        if (beta == rt::beta_zero) call.c = call.d;
        else if (shape_.type_c() != shape_.type_d) return CUBLAS_STATUS_NOT_SUPPORTED;
        const auto route = routes_.find({rt::alignment_of(shape_, call, beta, promised_), beta});
        if (route != routes_.end()) {
            const rt::Outcome outcome = route->second.route->launch(call);
            if (outcome.declined == rt::Reason::none) return took(route->second.pick, outcome.status);
        }
        const std::uintptr_t matrices =
            rt::address(call.a) | rt::address(call.b) | rt::address(call.c) | rt::address(call.d);
        const std::uintptr_t bias = shape_.has_epilogue_operand() ? rt::address(x.bias) : 0;
        const rt::Word alignment = detail::lowest_bit((promised_ != 0 ? promised_ : matrices) | bias);
        rt::Matmul *fallback = nullptr;
        const int status = ask_heuristic(alignment, x.scalars_on_device, std::min(workspace_size, limit_), fallback);
        return took(nullptr, status != rt::success ? status : fallback->run(handle_, call));
    }

    // For a problem without bias or scales.
    cublasStatus_t run(const void *a, const void *b, void *c, void *workspace, std::size_t workspace_size,
                       cudaStream_t stream) {
        return run(Operands{a, b, c}, workspace, workspace_size, stream);
    }

    // For prepare(), which knows the plan.
    cublasStatus_t adopt(cublasLtHandle_t handle, const Problem &problem, const detail::Table &table) {
        namespace rt = explorer_runtime;
        *this = Gemm();
        if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
        if (std::min({problem.m, problem.n, problem.k, problem.batch}) < 1) return CUBLAS_STATUS_INVALID_VALUE;
        const rt::Api *api = detail::linked_api();
        if (api == nullptr || cudaGetDevice(&ordinal_) != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
        if (api->context() == 0) cudaSetDevice(ordinal_);
        rt::Device *device = rt::Device::current(*api);
        if (device == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
        shape_ = detail::shape_of(problem);
        if (shape_.type_c() != shape_.type_d && problem.beta != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
        api_ = api;
        handle_ = handle;
        promised_ = problem.pointer_array_alignment;
        limit_ = problem.workspace_limit;
        stale_ = device->staleness(table.runtime->plan->tuned_on).what;
        detail::store_scalar(scalars_.alpha, shape_.scale_type(), problem.alpha);
        detail::store_scalar(scalars_.beta, shape_.scale_type(), problem.beta);
        open_routes(problem, table, *device);
        if (pick_ != nullptr) return CUBLAS_STATUS_SUCCESS;
        rt::Matmul *fallback = nullptr;
        const int status = ask_heuristic(detail::lowest_bit(promised_), false, limit_, fallback);
        if (status == rt::success) workspace_bytes_ = std::max(workspace_bytes_, fallback->workspace());
        else api_ = nullptr;
        return static_cast<cublasStatus_t>(status);
    }

  private:
    using Word = explorer_runtime::Word;

    struct Served {
        std::unique_ptr<explorer_runtime::Route> route;
        const Pick *pick;
    };
    struct Fallback {
        std::unique_ptr<explorer_runtime::Matmul> matmul;
        std::size_t room = 0;
    };

    // For every kind of call that may come, so that run() loads nothing and the workspace's size is known.
    void open_routes(const Problem &problem, const detail::Table &table, explorer_runtime::Device &device) {
        namespace rt = explorer_runtime;
        const auto compiled_in = [&](std::size_t number) -> rt::Handle {
            cudaFunction_t function = nullptr;
            const void *symbol = table.function(number);
            // It fails if the program was not compiled for this GPU.
            if (symbol != nullptr && cudaGetFuncBySymbol(&function, symbol) != cudaSuccess) cudaGetLastError();
            return function;
        };
        rt::WarmUp warm_up(device, handle_);
        for (const Word alignment : detail::Table::alignments_of(problem))
            for (const Word beta : {rt::beta_zero, rt::beta_other, rt::beta_on_device}) {
                auto route =
                    std::make_unique<rt::Route>(table.runtime, device, detail::query_of(problem, alignment, beta),
                                                rt::Resources{handle_, compiled_in, limit_});
                const Pick *pick = table.described(route->pick());
                if (pick == nullptr) continue;
                route->warm_up(warm_up);
                if (pick_ == nullptr && beta == (problem.beta != 0 ? rt::beta_other : rt::beta_zero)) pick_ = pick;
                workspace_bytes_ = std::max(workspace_bytes_, route->memory_needed());
                routes_[{alignment, beta}] = {std::move(route), pick};
            }
    }

    int ask_heuristic(Word alignment, bool on_device, std::size_t room, explorer_runtime::Matmul *&found) {
        namespace rt = explorer_runtime;
        Fallback &known = fallbacks_[{alignment, on_device}];
        if (!known.matmul || known.matmul->workspace() > room || known.room < room) {
            rt::MatmulStep step{};
            step.shape = shape_;
            step.by_heuristic = step.scaled = 1;
            step.alignment = alignment;
            step.workspace_limit = static_cast<Word>(std::min<std::size_t>(room, std::numeric_limits<Word>::max()));
            auto made = std::make_unique<rt::Matmul>(*api_, step, on_device);
            if (const int status = made->prepare(handle_)) return status;
            known = {std::move(made), room};
        }
        found = known.matmul.get();
        return rt::success;
    }

    cublasStatus_t took(const Pick *pick, Word status) {
        last_pick_ = pick;
        last_source_ = pick != nullptr ? pick->source : Source::heuristic;
        return static_cast<cublasStatus_t>(status);
    }

    const explorer_runtime::Api *api_ = nullptr;
    cublasLtHandle_t handle_ = nullptr;
    int ordinal_ = 0;
    explorer_runtime::Shape shape_;
    explorer_runtime::Scalars scalars_;
    unsigned promised_ = 0;
    std::size_t limit_ = 0, workspace_bytes_ = 0;
    std::map<std::pair<Word, Word>, Served> routes_;       // by alignment and beta
    std::map<std::pair<Word, bool>, Fallback> fallbacks_;  // by alignment, and whether the scalars lie on the device
    const char *stale_ = nullptr;
    const Pick *pick_ = nullptr, *last_pick_ = nullptr;
    Source last_source_ = Source::heuristic;
};

}  // namespace explorer_plan
