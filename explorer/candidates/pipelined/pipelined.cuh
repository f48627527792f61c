// A persistent tensor-core GEMM whose sizes are all given at run time. In each block one producer warpgroup fills a ring
// of stages with chunks of k, and P::consumers warpgroups multiply them, each 64 rows of the tile by P::columns columns.

namespace explorer_kernels::pipelined {

// The call, with the operands as X and Y. Strides and leading dimensions are in elements.
struct Call {
    const void *x, *y, *c, *bias;
    void *d;
    const char *images;  // of all of Y, where `pack` has made them
    int rows, columns, k, batch;
    long long ld_x, ld_y, ld_d, stride_x, stride_y, stride_d;
};

template <typename P> struct Layout {
    using X = Staged<typename P::X, 64 * P::consumers>;
    using Y = Image<typename P::Y, P::columns, P::X::conjugates>;
    static constexpr int rows = 64 * P::consumers, columns = P::columns / P::Y::reals, depth = P::X::depth;
    static constexpr int x_at = P::stages * Y::bytes, staging_at = x_at + P::stages * X::bytes;
    static constexpr int barriers_at = staging_at + P::consumers * Drain<P>::staging_bytes;
    static constexpr bool converts = !P::is_packed && (P::Y::size > 2 || P::Y::align < 4);
    static_assert(barriers_at + 16 * P::stages == P::shared_bytes);
};

template <typename P> __device__ char *entry_of(const void *given, int entry, long long bytes) {
    return P::indirect ? ((char *const *)given)[entry] : (char *)given + entry * bytes;
}

template <typename P, typename Side> __device__ Side operand(const void *given, int entry, long long stride, long long ld, int sides, int k) {
    return {entry_of<P>(given, entry, stride * Side::size), ld * Side::size, sides, k};
}

// One tile of one batch entry, or its share of k. Blocks that run at once take a patch of tiles, to share the L2.
template <typename P> struct Tile {
    using L = Layout<P>;
    static constexpr unsigned band = 8;
    int entry, split, top, left, first_chunk, end_chunk;

    __device__ static unsigned down(const Call &call) { return (call.rows - 1u) / L::rows + 1; }
    __device__ static unsigned across(const Call &call) { return (call.columns - 1u) / L::columns + 1; }
    __device__ static unsigned chunks(const Call &call) { return (call.k - 1u) / L::depth + 1; }
    __device__ static unsigned count(const Call &call) { return down(call) * across(call) * call.batch * P::splits; }

    __device__ Tile(const Call &call, unsigned number) {
        const unsigned outer = number / (down(call) * across(call)), within = number - outer * down(call) * across(call);
        const unsigned first = within / band / down(call) * band, rest = within - first * down(call), width = min(band, across(call) - first);
        entry = outer / P::splits, split = outer % P::splits;
        top = rest / width * L::rows, left = (first + rest % width) * L::columns;
        const int each = chunks(call) / P::splits, more = chunks(call) % P::splits;
        first_chunk = split * each + min(split, more), end_chunk = first_chunk + each + (split < more);
    }

    __device__ typename P::X x(const Call &call) const {
        return operand<P, typename P::X>(call.x, entry, call.stride_x, call.ld_x, call.rows, call.k).from(top, first_chunk * L::depth);
    }
    __device__ typename P::Y y(const Call &call) const {
        return operand<P, typename P::Y>(call.y, entry, call.stride_y, call.ld_y, call.columns, call.k).from(left, first_chunk * L::depth);
    }
};

template <typename P> __device__ void produce(const Call &call, char *memory, int thread) {
    using L = Layout<P>;
    Ring<P::stages> ring{shared_address(memory + L::barriers_at)};
    // Through registers, a chunk of Y is stored only once the loads of the next are under way.
    typename L::Y::Loaded loaded;
    typename L::Y::Ready ready;
    Ring<P::stages> behind = ring;
    bool is_loading = false, has_images = false;
    const auto store_y = [&] {
        L::Y::store(memory + behind.stage * L::Y::bytes, ready, thread);
        behind.full().arrive();
        behind.advance();
    };

    for (unsigned number = blockIdx.x; number < Tile<P>::count(call); number += gridDim.x) {
        const Tile<P> tile(call, number);
        auto x = tile.x(call);
        auto y = tile.y(call);
        const long long column = (call.stride_y != 0 || P::indirect ? tile.entry : 0) * (long long)tile.across(call) + tile.left / L::columns;
        const char *image = call.images + (column * tile.chunks(call) + tile.first_chunk) * L::Y::bytes;
#pragma unroll 1
        for (int left = tile.end_chunk - tile.first_chunk; left > 0; left--) {
            if constexpr (L::converts) {
                if (is_loading) L::Y::settle(ready, loaded);
                L::Y::load(loaded, y, thread);
                if (is_loading) store_y();
                is_loading = true;
            }
            ring.empty().wait(ring.parity ^ 1);
            const auto copy_image = [&] {
                if constexpr (P::is_packed) {
                    if (thread == 0) ring.full().arrive_with(memory + ring.stage * L::Y::bytes, image, L::Y::bytes);
                }
            };
            if (has_images) copy_image();
            L::X::fetch(shared_address(memory) + L::x_at + ring.stage * L::X::bytes, x, thread);
            if constexpr (!P::is_packed && !L::converts) L::Y::fetch(shared_address(memory) + ring.stage * L::Y::bytes, y, thread);
            ring.full().arrive_after_copies();
            // The step before this one writes the images and nothing else, so the first of X need not wait for it.
            if (P::is_packed && !has_images && thread < 32) await_previous_step(), copy_image();
            has_images = true;
            ring.advance();
            x = x.from(0, L::depth), y = y.from(0, L::depth), image += L::Y::bytes;
        }
    }
    if constexpr (L::converts) {
        if (is_loading) L::Y::settle(ready, loaded), store_y();
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
}

// What `Wgmma` does, for a GPU that has none. Each warp reads all of the image.
template <typename P> __device__ void multiply_by_warps(float (&sums)[P::columns / 2], const unsigned *x, unsigned image, int step) {
    using Y = typename Layout<P>::Y;
    const int lane = threadIdx.x % 16;
#pragma unroll
    for (int j = 0; j < P::columns / 8; j++) {
        unsigned y[2];
        if constexpr (P::Y::is_along_k) {
            const unsigned from = image + 8 * j * Y::line_bytes + Y::swizzled(lane % 8 * Y::line_bytes + 32 * step + lane / 8 * 16);
            asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];" : "=r"(y[0]), "=r"(y[1]) : "r"(from) : "memory");
        } else {
            const unsigned from = image + j / 8 * Y::segment_bytes + step * Y::step_bytes + Y::swizzled(lane * Y::line_bytes + j % 8 * 16);
            asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];" : "=r"(y[0]), "=r"(y[1]) : "r"(from) : "memory");
        }
#pragma unroll
        for (int half = 0; half < 2; half++) mma(*(float(*)[4])(sums + 4 * j), x + 2 * half, y[half], (const typename P::X::Element *)nullptr);
    }
}

// Keeps the compiler from moving a use of these registers across the wgmma instructions that own them meanwhile.
template <int Count> __device__ void pin(float (&values)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; i++) asm volatile("" : "+f"(values[i])::"memory");
}
template <int Count> __device__ void pin(unsigned (&values)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; i++) asm volatile("" : "+r"(values[i])::"memory");
}

// Multiplies the first Steps × 16 terms of a chunk. In 16 bits it adds to the sums, and in parts it replaces them.
template <typename P, int Steps, int Parts, int Count, typename Work>
__device__ void multiply(float (&sums)[P::columns / 2], unsigned (&x)[Parts][Count], unsigned image, Work meanwhile) {
    using Y = typename Layout<P>::Y;
    if constexpr (is_void<typename P::Instruction>) {
#pragma unroll
        for (int step = 0; step < Steps; step++) multiply_by_warps<P>(sums, x[0] + 4 * step, image, step);
        meanwhile();
    } else {
        // The tensor cores truncate as they add, so the small products come first. The three smallest are left out.
        constexpr int of_x[] = {2, 0, 1, 1, 0, 0}, of_y[] = {0, 2, 1, 0, 1, 0}, first = Parts == 1 ? 5 : 0;
        const unsigned long long descriptor = Y::descriptor(image);
#pragma unroll
        for (int part = 0; part < Parts; part++) pin(x[part]);
        if constexpr (!P::is_packed) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int product = first; product < 6; product++)
#pragma unroll
            for (int step = 0; step < Steps; step++) {
                const unsigned long long y = descriptor + (of_y[product] * Y::plane_bytes + step * Y::step_bytes) / 16;
                if (product == 0 && step == 0) P::Instruction::set(sums, x[of_x[product]] + 4 * step, y);
                else P::Instruction::add(sums, x[of_x[product]] + 4 * step, y);
            }
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        meanwhile();
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        pin(sums);
    }
}

template <typename P> __device__ void consume(const Call &call, const Scalars &scalars, char *memory, int consumer, int thread) {
    using L = Layout<P>;
    using Out = typename P::Out;
    constexpr int count = P::columns / 2, parts = P::X::parts;
    Ring<P::stages> ring{shared_address(memory + L::barriers_at)};
    const int row = 64 * consumer + thread / 32 * 16 + thread % 32 / 4 * 2, quad = thread % 4;
    Drain<P> drain;
    const int drained_a_chunk = (Drain<P>::steps * P::splits - 1) / Tile<P>::chunks(call) + 1;

    for (unsigned number = blockIdx.x; number < Tile<P>::count(call); number += gridDim.x) {
        const Tile<P> tile(call, number);
        const typename L::X::Reader reader(tile.x(call), row, quad);
        float sums[count] = {};
#pragma unroll 1
        for (int at = tile.first_chunk; at < tile.end_chunk; at++) {
            unsigned fragments[parts][4 * L::X::steps];
            float chunk[count];
            ring.full().wait(ring.parity);
            reader.read(fragments, memory + L::x_at + ring.stage * L::X::bytes);
            const unsigned image = shared_address(memory) + ring.stage * L::Y::bytes;
            const auto write_some = [&] {
                if constexpr (P::stages_output) drain.advance(drained_a_chunk, call.ld_d);
            };
            const int terms = call.k - at * L::depth;
            if constexpr (parts > 1) multiply<P, 2>(chunk, fragments, image, write_some);
            else if (terms > 48) multiply<P, 4>(sums, fragments, image, write_some);
            else if (terms > 32) multiply<P, 3>(sums, fragments, image, write_some);
            else if (terms > 16) multiply<P, 2>(sums, fragments, image, write_some);
            else multiply<P, 1>(sums, fragments, image, write_some);
            ring.empty().arrive();  // each thread, since racecheck does not let one lane speak for its warp
            ring.advance();
            // Only here is the running sum rounded, and to nearest.
#pragma unroll
            for (int i = 0; i < count && parts > 1; i++) add(sums[i], chunk[i]);
        }

        if constexpr (parts > 1) {
            float zero = 0;  // unless a sum is not finite
#pragma unroll
            for (int i = 0; i < count; i++) zero = fused(sums[i] = times(sums[i], 1 / input_scale / input_scale), 0.0f, zero);
            if (zero != 0) {
                const auto x = tile.x(call).from(row, 0);
                const int terms = min(x.terms, (tile.end_chunk - tile.first_chunk) * L::depth);
                recompute(sums, x, tile.y(call).from(2 * quad / P::Y::reals, 0), terms);
            }
            __syncwarp();
        }

        const int top = tile.top + 64 * consumer, first_m = P::x_is_a ? top : tile.left, first_n = P::x_is_a ? tile.left : top;
        const int m = P::x_is_a ? call.rows : call.columns, n = P::x_is_a ? call.columns : call.rows;
        if (top >= call.rows) continue;
        const long long corner = first_n * call.ld_d + first_m, bytes = call.stride_d * (long long)sizeof(Out);
        Out *d = (Out *)entry_of<P>(call.d, tile.split * call.batch + tile.entry, bytes) + corner;
        Output<P> output{d, d, call.ld_d, first_m, m - first_m, n - first_n, thread};
        if constexpr (P::splits == 1) {
            if (typename P::Factors(scalars).adds) output.c = (const Out *)entry_of<P>(call.c, tile.entry, bytes) + corner;
            output.finish(sums, scalars, call.bias);
        }
        if constexpr (P::stages_output) output.stage(sums, drain, memory + L::staging_at + consumer * drain.staging_bytes, 1 + consumer);
        else output.store(sums);
    }
    if constexpr (P::stages_output) drain.advance(drain.steps, call.ld_d);
}

// With P::splits above 1, `d` is scratch for that many packed partial sums of the whole batch.
template <typename P>
__device__ void run(const void *x, const void *y, const void *c, const void *bias, void *d, const void *images, const Scalars &scalars,
                    long long rows, long long columns, long long k, long long batch, long long ld_x, long long ld_y, long long ld_d,
                    long long stride_x, long long stride_y, long long stride_d) {
    extern __shared__ __align__(1024) char stages[];
    const Call call{x, y, c, bias, d, (const char *)images, (int)rows, (int)columns, (int)k, (int)batch, ld_x, ld_y, ld_d, stride_x, stride_y, stride_d};
    if constexpr (P::splits > 1) let_next_step_start();
    if (threadIdx.x < P::stages) {
        const Ring<P::stages> ring{shared_address(stages + Layout<P>::barriers_at), threadIdx.x};
        ring.full().start(warpgroup_threads + (P::is_packed ? 1 : Layout<P>::converts ? warpgroup_threads : 0));
        ring.empty().start(warpgroup_threads * P::consumers);
        if constexpr (P::is_packed) asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncthreads();

    const int warpgroup = __shfl_sync(~0u, threadIdx.x / warpgroup_threads, 0), thread = threadIdx.x % warpgroup_threads;
    if (warpgroup == 0) {
        resize_registers<P::registers, P::producer_registers>();
        produce<P>(call, stages, thread);
    } else {
        resize_registers<P::registers, P::consumer_registers>();
        consume<P>(call, scalars, stages, warpgroup - 1, thread);
    }
}

// Makes each image of Y once, in scratch, where the producers would make it again for every row of tiles.
template <typename P> __device__ void pack(const void *given, void *images, long long columns, long long k, long long ld, long long stride) {
    using Y = typename P::Y;
    using Made = Image<Y, P::columns, P::x_conjugates>;
    constexpr int columns_a_tile = P::columns / Y::reals;
    let_next_step_start();
    const Y whole = operand<P, Y>(given, blockIdx.z, stride, ld, (int)columns, (int)k);
    const long long number = ((long long)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    Y y = whole.from(blockIdx.y * columns_a_tile, blockIdx.x * Y::depth);
    char *image = (char *)images + number * Made::bytes;
    if constexpr (!P::is_staged) {
        typename Made::Loaded loaded;
        typename Made::Ready ready;
        Made::load(loaded, y, threadIdx.x);
        Made::settle(ready, loaded);
        Made::store(image, ready, threadIdx.x);
    } else {
        // This takes longer to start, but loads of two bytes would keep too few in flight.
        using Raw = Staged<Y, ceil_div(P::columns, 64) * 64>;
        __shared__ __align__(16) char raw[Raw::bytes];
        y.sides = min(y.sides, columns_a_tile);
        Raw::fetch(shared_address(raw), y, threadIdx.x);
        await_fetches();
#pragma unroll 4
        for (int at = 16 * threadIdx.x; at < Made::bytes; at += 16 * warpgroup_threads) {
            const int line = Y::is_along_k ? at / 128 : at / 128 % 64, along = at % 128 + (Y::is_along_k ? 0 : at / Made::segment_bytes * 128);
            *(uint4 *)(image + Made::swizzled(at)) = shifted<Y::align>((const uint4 *)(raw + Raw::slot(line) * Raw::pitch + along), y.skew(line));
        }
    }
}

}  // namespace explorer_kernels::pipelined
