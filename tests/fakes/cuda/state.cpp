// The fakes' counters and log, and the product itself.

#include "fake.hpp"

#include <library_types.h>
#include <cmath>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

namespace {

using Number = std::complex<double>;

struct State {
    std::mutex lock;
    std::map<std::string, std::int64_t> values;
    std::string log, taken;

    std::int64_t &value(const std::string &name) {
        if (values.count(name) == 0) {
            const char *given = std::getenv(("FAKE_" + name).c_str());
            values[name] = given != nullptr ? std::atoll(given) : 0;
        }
        return values[name];
    }
};

State &state() {
    static auto *const all = new State;
    return *all;
}

// Calls `use` with a typed pointer to the element. The 16-bit types are the high halves of wider ones.
template <typename Use> auto typed(const void *data, int type, std::int64_t at, Use use) {
    void *base = const_cast<void *>(data);
    switch (type) {
    case CUDA_R_64F: return use(static_cast<double *>(base) + at);
    case CUDA_C_32F: return use(static_cast<std::complex<float> *>(base) + at);
    case CUDA_C_64F: return use(static_cast<Number *>(base) + at);
    default: return use(static_cast<float *>(base) + at);
    }
}

constexpr int half_shift = 13, half_rebias = (127 - 15) << 10;

Number load(const void *data, int type, std::int64_t at) {
    if (type == CUDA_R_8F_E4M3) return static_cast<const signed char *>(data)[at];  // a stand-in for its encoding
    if (type != CUDA_R_16F && type != CUDA_R_16BF) return typed(data, type, at, [](auto *x) { return Number(*x); });
    const std::uint32_t bits = static_cast<const std::uint16_t *>(data)[at], size = bits & 0x7fffU;
    const std::uint32_t wide =
        type == CUDA_R_16BF ? bits << 16U : (bits - size) << 16U | (size != 0 ? (size + half_rebias) << half_shift : 0);
    float value = 0;
    std::memcpy(&value, &wide, sizeof value);
    return value;
}

void store(const void *data, int type, std::int64_t at, Number value) {
    if (type != CUDA_R_16F && type != CUDA_R_16BF)
        return typed(data, type, at, [&](auto *x) {
            using Element = std::remove_pointer_t<decltype(x)>;
            if constexpr (std::is_floating_point_v<Element>) *x = static_cast<Element>(value.real());
            else *x = Element(value);
        });
    const auto narrow = static_cast<float>(value.real());
    std::uint32_t wide = 0;
    std::memcpy(&wide, &narrow, sizeof wide);
    const std::uint32_t size = wide & 0x7fffffffU;
    const std::uint32_t bits =
        type == CUDA_R_16BF ? wide >> 16U : (wide - size) >> 16U | (size != 0 ? (size >> half_shift) - half_rebias : 0);
    static_cast<std::uint16_t *>(const_cast<void *>(data))[at] = static_cast<std::uint16_t>(bits);
}

}  // namespace

std::int64_t fake_get(const char *name) {
    const std::lock_guard<std::mutex> held(state().lock);
    return state().value(name);
}

void fake_add(const char *name, std::int64_t amount) {
    const std::lock_guard<std::mutex> held(state().lock);
    state().value(name) += amount;
}

void fake_set(const char *name, std::int64_t value) {
    const std::lock_guard<std::mutex> held(state().lock);
    state().value(name) = value;
}

void fake_log(const char *line) {
    const std::lock_guard<std::mutex> held(state().lock);
    const char *path = std::getenv("FAKE_LOG");
    if (std::FILE *file = path != nullptr ? std::fopen(path, "a") : nullptr) {
        std::fprintf(file, "%s\n", line);
        std::fclose(file);
    } else {
        state().log += line + std::string("\n");
    }
}

const char *fake_take_log() {
    const std::lock_guard<std::mutex> held(state().lock);
    state().taken = std::move(state().log);
    state().log.clear();
    return state().taken.c_str();
}

void fake_multiply(const FakeProduct *product) {
    const FakeProduct &p = *product;
    const Number alpha = load(p.alpha, p.scale_type, 0) * p.scale, beta = load(p.beta, p.scale_type, 0);
    for (std::int64_t entry = 0; entry < p.batch; ++entry) {
        const auto base = [&](const FakeMatrix &x) {
            return p.indirect ? static_cast<void *const *>(x.data)[entry] : x.data;
        };
        const auto place = [&](const FakeMatrix &x, std::int64_t row, std::int64_t col) {
            if (x.op != 0) std::swap(row, col);
            return (p.indirect ? 0 : entry * x.stride) + row * x.row_step + col * x.col_step;
        };
        const auto at = [&](const FakeMatrix &x, std::int64_t row, std::int64_t col) {
            const Number value = load(base(x), x.type, place(x, row, col));
            return x.op == 2 ? std::conj(value) : value;
        };
        for (std::int64_t i = 0; i < p.m * p.n; ++i) {
            const std::int64_t row = i % p.m, col = i / p.m;
            Number sum = 0;
            for (std::int64_t j = 0; j < p.k && alpha != 0.0; ++j) sum += at(p.a, row, j) * at(p.b, j, col);
            sum = alpha * sum + (beta != 0.0 ? beta * at(p.c, row, col) : 0);
            if (p.bias.data != nullptr) sum += load(p.bias.data, p.bias.type, row);
            store(base(p.d), p.d.type, place(p.d, row, col), p.relu ? std::max(sum.real(), 0.0) : sum);
        }
    }
}
