// Copies matrices from one leading dimension to another, in 16-byte words however either is aligned.

namespace explorer_kernels::copy_matrices {

// The 16 bytes from any address: two aligned words, shifted.
__device__ inline uint4 word_at(const char *from) {
    const int skew = (unsigned long long)from & 15;
    const uint4 low = *(const uint4 *)(from - skew), high = skew ? *(const uint4 *)(from - skew + 16) : low;
    unsigned w[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; i++) w[i] = skew & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (int i = 0; i < 5; i++) w[i] = skew & 4 ? w[i + 1] : w[i];
    const int bits = skew % 4 * 8;
    return {__funnelshift_r(w[0], w[1], bits), __funnelshift_r(w[1], w[2], bits), __funnelshift_r(w[2], w[3], bits),
            __funnelshift_r(w[3], w[4], bits)};
}

// A matrix in bytes: the length of a column, their number, the steps between columns and entries.
template <long long Length, long long Cols, long long Ld, long long Stride> struct Shape {
    static constexpr long long length = Length, cols = Cols, ld = Ld, stride = Stride;
};

// Where the target is larger than the source it gets zeros. It has Words aligned words for each column.
template <int Size, typename From, typename To, long long Words, long long Batch, int Blocks> struct Copy {
    static constexpr int blocks = Blocks;

    template <int Threads, int Each> __device__ static void run(const char *from, char *to, unsigned block) {
        constexpr long long end = (Batch - 1) * From::stride + (From::cols - 1) * From::ld + From::length;
        constexpr long long common = From::length < To::length ? From::length : To::length;
        uint4 words[Each];
        char *targets[Each];
        long long firsts[Each];
#pragma unroll
        for (int i = 0; i < Each; i++) {
            const unsigned at = (block * Each + i) * Threads + threadIdx.x, line = at / (unsigned)Words;
            const long long col = line % (unsigned)To::cols, entry = line / (unsigned)To::cols;
            char *column = to + entry * To::stride + col * To::ld;
            const long long first = 16LL * (at % (unsigned)Words) - ((unsigned long long)column & 15);
            const long long source = entry * From::stride + col * From::ld + first;
            firsts[i] = entry < Batch ? first : To::length;
            targets[i] = column + first;
            words[i] = {};
            if (entry >= Batch || col >= From::cols || first >= common) continue;
            // Bytes beside the column are read with it, so long as they lie within the matrix, and are dropped below.
            if (source >= 0 && source + 32 <= end) {
                words[i] = word_at(from + source);
            } else {
                typename Word<Size>::Type elements[16 / Size] = {};
#pragma unroll
                for (int j = 0; j < 16; j += Size)
                    if (first + j >= 0 && first + j < common) copy<Size>(elements + j / Size, from + source + j);
                memcpy(&words[i], elements, 16);
            }
        }
#pragma unroll
        for (int i = 0; i < Each; i++) {
            if (firsts[i] >= 0 && firsts[i] + 16 <= common) {
                *(uint4 *)targets[i] = words[i];
            } else if (firsts[i] < To::length) {
                using Element = typename Word<Size>::Type;
                Element elements[16 / Size];
                memcpy(elements, &words[i], 16);
#pragma unroll
                for (int j = 0; j < 16; j += Size)
                    if (firsts[i] + j >= 0 && firsts[i] + j < To::length)
                        *(Element *)(targets[i] + j) = firsts[i] + j < common ? elements[j / Size] : Element{};
            }
        }
    }
};

struct None {
    static constexpr int blocks = 0;
    template <int, int> __device__ static void run(const char *, char *, unsigned) {}
};

// Up to four copies share a launch.
template <typename P>
__device__ void run(const void *from0, void *to0, const void *from1, void *to1, const void *from2, void *to2, const void *from3, void *to3) {
    constexpr unsigned second = P::Copy0::blocks, third = second + P::Copy1::blocks, fourth = third + P::Copy2::blocks;
    const unsigned block = blockIdx.x;
    if (block < second) P::Copy0::template run<P::threads, P::each>((const char *)from0, (char *)to0, block);
    else if (block < third) P::Copy1::template run<P::threads, P::each>((const char *)from1, (char *)to1, block - second);
    else if (block < fourth) P::Copy2::template run<P::threads, P::each>((const char *)from2, (char *)to2, block - third);
    else P::Copy3::template run<P::threads, P::each>((const char *)from3, (char *)to3, block - fourth);
}

}  // namespace explorer_kernels::copy_matrices
