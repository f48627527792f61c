// The ring of shared-memory stages between the producer and the consumers, and the copies that fill a stage.

namespace explorer_kernels::pipelined {

constexpr int warpgroup_threads = 128;

__device__ inline unsigned shared_address(const void *pointer) { return (unsigned)__cvta_generic_to_shared(pointer); }

// An mbarrier, by its shared-memory address.
struct Barrier {
    unsigned at;

    __device__ void start(int arrivals) const { asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at), "r"(arrivals) : "memory"); }
    __device__ void arrive() const { asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(at) : "memory"); }
    __device__ void arrive_after_copies() const { asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(at) : "memory"); }

    __device__ void wait(unsigned parity) const {
        unsigned is_done;
        do {
#if __CUDA_ARCH__ >= 900
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                         : "=r"(is_done) : "r"(at), "r"(parity) : "memory");
#else
            asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                         : "=r"(is_done) : "r"(at), "r"(parity) : "memory");
#endif
        } while (!is_done);
    }

    // A bulk copy, which counts as one arrival when it is complete.
    __device__ void arrive_with(void *shared, const void *global, int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "r"(bytes) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     ::"r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(at) : "memory");
    }
};

// One side's position in the ring. Each stage has a barrier for being full, and one for being empty.
template <int Stages> struct Ring {
    unsigned barriers;
    unsigned stage = 0, parity = 0;

    __device__ Barrier full() const { return {barriers + 16 * stage}; }
    __device__ Barrier empty() const { return {barriers + 16 * stage + 8}; }
    __device__ void advance() {
        if (++stage == Stages) stage = 0, parity ^= 1;
    }
};

// Copies the first `present` of so many bytes, and fills the rest with zeros. Nothing is read past them.
template <int Bytes> __device__ void fetch_or_zero(unsigned shared, const void *global, int present) {
    if constexpr (Bytes == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global), "r"(present) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared), "l"(global), "n"(Bytes), "r"(present) : "memory");
}

template <int Threads> __device__ void meet_at(int barrier) { asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(Threads) : "memory"); }

// Gives each thread of the warpgroup so many registers, from the count that the kernel was launched with.
template <int From, int To> __device__ void resize_registers() {
    if constexpr (To < From) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(To));
    if constexpr (To > From) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(To));
}

}  // namespace explorer_kernels::pipelined
