// Makes cuBLASLt load an algo's kernels ahead of the program's calls.
//
// The library loads a kernel at its first launch, and a load waits for all work on the GPU. If some of that work waits
// for this very call, as a collective does, the program hangs. Only a launch loads a kernel, so the algo is run once on
// a small problem of the same types and alignment, in memory and on a stream of explorer's own. A capture would do it
// without running anything, but would make another thread's cudaDeviceSynchronize fail.
#pragma once

#include "device.hpp"
#include "matmul.hpp"

namespace explorer_runtime {

// The same GEMM with small sizes. Each size and step keeps its remainder, on which the library's choice among an algo's
// kernels depends.
inline Shape shrunk(Shape x, Word splits) {
    constexpr Word unit = 128;
    const auto shrink = [](Word size, Word least) { return std::min(size, least + size % unit); };
    const auto at_least = [](Word least, Word like) { return least + ((like - least) % unit + unit) % unit; };
    x.m = shrink(x.m, unit);
    x.n = shrink(x.n, unit);
    x.k = shrink(x.k, unit * std::max<Word>(2 * splits, 16));
    x.batch = std::min<Word>(x.batch, 2);
    x.lda = at_least(x.a().rows, x.lda);
    x.ldb = at_least(x.b().rows, x.ldb);
    x.ldd = at_least(x.m, x.ldd);
    x.stride_a = at_least(x.lda * x.a().cols, x.stride_a);
    x.stride_b = at_least(x.ldb * x.b().cols, x.stride_b);
    x.stride_d = at_least(x.ldd * x.n, x.stride_d);
    return x;
}

// Its destructor waits for its own launches, and gives their memory back.
class WarmUp {
  public:
    WarmUp(Device &device, Handle handle) : device_(device), api_(device.api), handle_(handle), relaxed_(api_) {}

    ~WarmUp() {
        if (stream_ == nullptr) return;
        api_.synchronize_stream(stream_);
        api_.destroy_stream(stream_);
    }

    WarmUp(const WarmUp &) = delete;
    WarmUp &operator=(const WarmUp &) = delete;

    // Whatever fails here is left to the first real call.
    void run(const MatmulStep &step, Word beta) {
        constexpr unsigned non_blocking = 1;
        constexpr std::size_t split_count = 2;  // among an algo's fields
        if (stream_ == nullptr && api_.create_stream(&stream_, non_blocking) != 0) stream_ = nullptr;
        if (stream_ == nullptr || api_.is_green(stream_)) return;
        if (step.scaled == 0) beta = beta_zero;
        MatmulStep small_step = step;
        small_step.shape = shrunk(step.shape, step.algo[split_count]);
        Matmul real(api_, step, beta == beta_on_device), small(api_, small_step, beta == beta_on_device);
        if (real.prepare(handle_) == success && small.prepare(handle_, &real) == success)
            launch(small, small_step, beta);
    }

  private:
    // What the host copies to the device.
    struct Constants {
        Scalars scalars;
        std::array<std::array<const char *, 2>, 3> pointers;  // to each A, B and D, for a call on arrays
    };

    // The inputs hold whatever was in that memory.
    void launch(Matmul &matmul, const MatmulStep &step, Word beta) {
        const Shape &x = step.shape;
        const auto room_for = [](Word bytes) { return static_cast<std::size_t>(bytes / 256 + 2) * 256; };
        // For one matrix of A, B and D. The bias, GELU's input and the scales each fit in the room of the largest.
        const std::array<std::size_t, 3> rooms{room_for(x.stride_a * size_of(x.type_a)),
                                               room_for(x.stride_b * size_of(x.type_b)),
                                               room_for(x.stride_d * size_of(x.type_c()))};
        const std::size_t extra = std::max({rooms[0], rooms[1], rooms[2], std::size_t{1} << 18});
        const std::size_t head = room_for(sizeof(Constants));
        if (!make_room(head + 2 * (rooms[0] + rooms[1] + rooms[2] + 2 * extra) + matmul.workspace())) return;
        auto *const copied = static_cast<Constants *>(memory_->data());
        char *next = static_cast<char *>(memory_->data()) + head;
        const auto take_two = [&](std::size_t room) { return std::exchange(next, next + 2 * room); };
        const Word offset = step.alignment % 256;
        Constants constants{one_and_zero(x.scale_type()), {}};
        if (beta != beta_zero) constants.scalars.beta = constants.scalars.alpha;
        std::array<void *, 3> operands{};
        for (std::size_t i = 0; i < operands.size(); ++i) {
            char *first = take_two(rooms[i]) + offset;
            constants.pointers[i] = {first, first + rooms[i]};
            operands[i] = x.indirect != 0 ? static_cast<void *>(&copied->pointers[i]) : first;
        }
        const char *bias = take_two(extra) + offset, *scales = take_two(extra);
        const Scalars *scalars = beta == beta_on_device ? &copied->scalars : &constants.scalars;
        if (api_.copy_to_device(copied, &constants, sizeof constants, stream_) != 0) return;
        matmul.run(handle_, {operands[0], operands[1], operands[2], operands[2], bias, scales, scales, &scalars->alpha,
                             &scalars->beta, next, matmul.workspace(), stream_});
    }

    bool make_room(std::size_t bytes) {
        if (!memory_ || memory_->data() == nullptr || memory_->bytes() < bytes) {
            if (api_.synchronize_stream(stream_) != 0) return false;
            memory_.reset();
            memory_ = std::make_unique<MappedMemory>(api_, device_.ordinal, bytes);
        }
        return memory_->data() != nullptr;
    }

    Device &device_;
    const Api &api_;
    Handle handle_, stream_ = nullptr;
    RelaxedCapture relaxed_;
    std::unique_ptr<MappedMemory> memory_;
};

}  // namespace explorer_runtime
