// Asking for every attribute takes 0.7 µs, so answers are remembered by the descriptors' bytes. Those are plain values:
// a program may hold them on its stack, and copy them. Addresses are left out, or each layer of a model would have an
// answer of its own, which has left the processor's caches by the time that it is needed again.

#include "descriptors.hpp"

#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace explorer_runtime {
namespace {

constexpr std::size_t most_words = 40;  // of one descriptor
constexpr const char *unknown_attribute = "it has an attribute that is not known";

using Getter = Original<int(Handle, int, void *, std::size_t, std::size_t *)>;
using Value = std::array<Word, 4>;

Getter get_operation("cublasLtMatmulDescGetAttribute"), get_layout("cublasLtMatrixLayoutGetAttribute");
Original<int(void *, std::size_t, int, int)> init_operation("cublasLtMatmulDescInit_internal");
Original<int(void *, std::size_t, int, Word, Word, Word)> init_layout("cublasLtMatrixLayoutInit_internal");

// One kind of descriptor in the loaded release: its size, and each attribute's width and default.
class Schema {
  public:
    // `least_words` is its size in CUDA 12.0.
    template <typename Init>
    Schema(int major, Getter &get, std::size_t least_words, Init init) : major_(major), get_(get) {
        constexpr int widest_gap = 16;  // between two attributes' numbers
        if (init(fresh_.data(), sizeof fresh_) != success) return;
        for (int number = 0, last = 0; number < last + widest_gap; ++number) {
            Known each{number, 0, {}};
            if (get(major, fresh_.data(), number, nullptr, 0, &each.bytes) != success) continue;
            if (!read(fresh_.data(), each, each.usual)) return;
            known_.push_back(each);
            last = number;
        }
        // The library does not tell the size, so words are changed from the end until an attribute changes with one.
        std::size_t used = fresh_.size();
        while (used > least_words) {
            auto changed = fresh_;
            changed[used - 1] = ~changed[used - 1];
            if (!read_all(changed.data(), [](int, Word) { return false; })) break;
            --used;
        }
        words = used <= most_words ? used : 0;
    }

    std::size_t words = 0;  // 0 if this release cannot be read

    // Gives each attribute to `take(number, value)`, and tells whether all that it did not take have their defaults.
    template <typename Take> bool read_all(Handle descriptor, Take take) const {
        for (const Known &each : known_) {
            Value value{};
            if (!read(descriptor, each, value)) return false;
            const Word signed_value = each.bytes == sizeof(int) ? read_as<int>(value.data()) : value[0];
            if (!take(each.number, signed_value) && value != each.usual) return false;
        }
        return true;
    }

    // The word of a descriptor that holds this attribute as it is, if one does.
    [[nodiscard]] std::optional<std::size_t> place_of(Attribute attribute) const {
        constexpr Word marker = 0x0102030405060708;
        for (std::size_t place = 0; place < words; ++place) {
            auto marked = fresh_;
            marked[place] = marker;
            Value value{};
            if (read(marked.data(), {static_cast<int>(attribute), sizeof marker, {}}, value) && value[0] == marker)
                return place;
        }
        return std::nullopt;
    }

  private:
    struct Known {
        int number;
        std::size_t bytes;
        Value usual;
    };

    bool read(Handle descriptor, const Known &attribute, Value &value) const {
        std::size_t written = 0;
        return attribute.bytes <= sizeof value &&
               get_(major_, descriptor, attribute.number, value.data(), attribute.bytes, &written) == success;
    }

    int major_;
    Getter &get_;
    std::array<Word, 2 * most_words> fresh_{};
    std::vector<Known> known_;
};

struct Layout {
    Word type = 0, row_major = 0, rows = 0, cols = 0, ld = 0, batch = 1, stride = 0, indirect = 0;

    [[nodiscard]] auto storage() const { return std::tie(row_major, rows, cols, ld, batch, stride, indirect); }
};

struct Settings {
    Word scale_type = 0, pointer_mode = 0, op_a = 0, op_b = 0, scale_mode_a = 0, scale_mode_b = 0;
    Word bias = 0, scale_a = 0, scale_b = 0, aux = 0, aux_ld = 0, aux_stride = 0;
};

bool read_layout(const Schema &schema, Handle given, Layout &x) {
    const bool is_known = schema.read_all(given, [&](int number, Word value) {
        const std::array<Word *, 9> fields{&x.type,  &x.row_major, &x.rows, &x.cols,    &x.ld,
                                           &x.batch, &x.stride,    nullptr, &x.indirect};
        Word *field = number < static_cast<int>(fields.size()) ? fields[static_cast<std::size_t>(number)] : nullptr;
        if (field != nullptr) *field = value;
        return field != nullptr;
    });
    if (x.batch == 1 || x.indirect != 0) x.stride = 0;
    return is_known && (x.row_major | x.indirect | 1) == 1;
}

bool read_operation(const Schema &schema, Handle given, Shape &shape, Settings &x) {
    const std::array<std::pair<Attribute, Word *>, 17> fields{{
        {Attribute::compute, &shape.compute},
        {Attribute::scale_type, &x.scale_type},
        {Attribute::pointer_mode, &x.pointer_mode},
        {Attribute::op_a, &x.op_a},
        {Attribute::op_b, &x.op_b},
        {Attribute::epilogue, &shape.epilogue},
        {Attribute::bias, &x.bias},
        {Attribute::aux, &x.aux},
        {Attribute::aux_ld, &x.aux_ld},
        {Attribute::aux_stride, &x.aux_stride},
        {Attribute::sm_count, &shape.sm_count},
        {Attribute::scale_a, &x.scale_a},
        {Attribute::scale_b, &x.scale_b},
        {Attribute::fast_accum, &shape.fast_accum},
        {Attribute::bias_type, &shape.bias_type},
        {Attribute::scale_mode_a, &x.scale_mode_a},
        {Attribute::scale_mode_b, &x.scale_mode_b},
    }};
    return schema.read_all(given, [&](int number, Word value) {
        const auto *const field = std::find_if(
            fields.begin(), fields.end(), [&](const auto &each) { return static_cast<int>(each.first) == number; });
        if (field != fields.end()) *field->second = value;
        return field != fields.end();
    });
}

// The operation on a column-major matrix that gives the same operand; -1 for a conjugate that is not transposed.
Word column_major(Word operation, const Layout &x, const Layout &d) {
    const bool is_transposed = (operation != as_stored) != (x.row_major != d.row_major);
    if (operation == conjugated && is_complex(x.type)) return is_transposed ? Word{conjugated} : -1;
    return is_transposed ? transposed : as_stored;
}

const char *place_matrices(Described &into, Settings &settings, Layout a, Layout b, const Layout &d) {
    Shape &shape = into.shape;
    const auto sizes = [](const Layout &x, Word operation) {
        return operation == as_stored ? std::pair{x.rows, x.cols} : std::pair{x.cols, x.rows};
    };
    const auto [m, k] = sizes(a, settings.op_a);
    if (m != d.rows || sizes(b, settings.op_b) != std::pair{k, d.cols}) return "its sizes do not fit together";
    if (std::tie(a.batch, a.indirect, b.batch, b.indirect) != std::tie(d.batch, d.indirect, d.batch, d.indirect))
        return "its matrices are batched in different ways";
    if (std::max(settings.op_a, settings.op_b) > conjugated || std::min(settings.op_a, settings.op_b) < 0)
        return unknown_attribute;
    into.is_turned = d.row_major != 0;
    if (into.is_turned) {
        std::swap(a, b);
        std::swap(settings.op_a, settings.op_b);
        std::swap(settings.scale_a, settings.scale_b);
        std::swap(settings.scale_mode_a, settings.scale_mode_b);
    }
    shape.m = into.is_turned ? d.cols : d.rows;
    shape.n = into.is_turned ? d.rows : d.cols;
    std::tie(shape.k, shape.batch, shape.indirect) = std::tie(k, d.batch, d.indirect);
    std::tie(shape.type_a, shape.lda, shape.stride_a) = std::tie(a.type, a.ld, a.stride);
    std::tie(shape.type_b, shape.ldb, shape.stride_b) = std::tie(b.type, b.ld, b.stride);
    std::tie(shape.type_d, shape.ldd, shape.stride_d) = std::tie(d.type, d.ld, d.stride);
    shape.op_a = column_major(settings.op_a, a, d);
    shape.op_b = column_major(settings.op_b, b, d);
    if (std::min(shape.op_a, shape.op_b) < 0) return "it conjugates without transposing";
    return into.is_turned && shape.epilogue != no_epilogue ? "it has an epilogue on a row-major result" : nullptr;
}

const char *place_terms(Described &into, const Settings &x) {
    Shape &shape = into.shape;
    const auto pointer = [](Word value) { return reinterpret_cast<const void *>(value); };
    into.scalars_on_device = x.pointer_mode != 0;
    into.bias = pointer(x.bias);
    into.scale_a = pointer(x.scale_a);
    into.scale_b = pointer(x.scale_b);
    shape.bias_type = shape.actual_bias_type() == shape.usual_bias_type() ? usual_type : shape.bias_type;
    shape.fast_accum = is_fp8(shape.type_a) && shape.fast_accum != 0 ? 1 : 0;
    if ((x.pointer_mode | 1) != 1) return "its alpha is a vector";
    if (x.scale_type != shape.scale_type()) return "its alpha has a type of its own";
    if (shape.epilogue != gelu_gradient) return (x.aux | x.aux_ld | x.aux_stride) != 0 ? unknown_attribute : nullptr;
    into.bias = pointer(x.aux);
    const bool lies_as_d = x.aux_ld == shape.ldd && (shape.batch == 1 || x.aux_stride == shape.stride_d);
    return lies_as_d ? nullptr : "its auxiliary matrix lies otherwise than its D";
}

// One scale a tensor may be left out, and is then 1.
const char *place_scales(Described &into, const Settings &x) {
    constexpr const char *unknown_scales = "its scales are of a kind that is not known";
    Shape &shape = into.shape;
    if (!is_fp8(shape.type_a))
        return (x.scale_a | x.scale_b | x.scale_mode_a | x.scale_mode_b) != 0 ? unknown_scales : nullptr;
    const auto scaling = [](Word mode) -> Word {
        return std::find(scale_modes.begin() + by_tensor, scale_modes.end(), mode) - scale_modes.begin();
    };
    const Word of_a = scaling(x.scale_mode_a), of_b = scaling(x.scale_mode_b), finest = std::max(of_a, of_b);
    if (finest > by_nvfp4) return unknown_scales;
    shape.scaling = scaling_of(of_a, of_b);
    return into.is_turned && finest > by_vector ? "it has scales by blocks and a row-major result" : nullptr;
}

class Reader {
  public:
    explicit Reader(int major)
        : operation_(major, get_operation, 23,
                     [&](void *at, std::size_t bytes) { return init_operation(major, at, bytes, in_f32, f32); }),
          layout_(major, get_layout, 8,
                  [&](void *at, std::size_t bytes) { return init_layout(major, at, bytes, f32, 1, 1, 1); }) {
        for (const Attribute each : {Attribute::bias, Attribute::aux, Attribute::scale_a, Attribute::scale_b})
            if (const auto place = operation_.place_of(each)) places_[addresses_++] = *place;
    }

    Described read(const Descriptors &given) {
        if (operation_.words == 0 || layout_.words == 0) return foreign("this cuBLASLt's descriptors cannot be read");
        const std::array<std::pair<Handle, std::size_t>, 5> parts{{{given.operation, operation_.words},
                                                                   {given.a, layout_.words},
                                                                   {given.b, layout_.words},
                                                                   {given.c, layout_.words},
                                                                   {given.d, layout_.words}}};
        std::array<Word, 5 * most_words> key;  // NOLINT(*-member-init): only what is copied in is read
        std::size_t used = 0;
        for (const auto &[descriptor, words] : parts) {
            if (descriptor == nullptr) return foreign("a descriptor is null");
            std::memcpy(&key[used], descriptor, words * sizeof(Word));
            used += words;
        }
        // An address gives way to its word's number, counted from 1, so that the answer tells where to find it.
        for (std::size_t i = 0; i < addresses_; ++i)
            if (key[places_[i]] != 0) key[places_[i]] = static_cast<Word>(places_[i] + 1);
        Described found = remembered(key.data(), used, {key.data(), given.a, given.b, given.c, given.d});
        for (const void **each : {&found.bias, &found.scale_a, &found.scale_b})
            if (const std::size_t place = address(*each) - 1; place < operation_.words)
                *each = read_as<const void *>(given.operation, place);
        return found;
    }

  private:
    struct Remembered {
        std::vector<Word> key;
        Described described;
    };

    static Described foreign(const char *why) {
        Described made;
        made.foreign = why;
        return made;
    }

    Described remembered(const Word *key, std::size_t words, const Descriptors &given) {
        Remembered &slot = remembered_[hash_words(key, words) % remembered_.size()];
        const std::lock_guard<std::mutex> held(lock_);
        if (!std::equal(slot.key.begin(), slot.key.end(), key, key + words)) slot = {{key, key + words}, ask(given)};
        return slot.described;
    }

    [[nodiscard]] Described ask(const Descriptors &given) const {
        Described made;
        Settings settings;
        Layout a, b, c, d;
        if (!read_layout(layout_, given.a, a) || !read_layout(layout_, given.b, b) ||
            !read_layout(layout_, given.c, c) || !read_layout(layout_, given.d, d))
            return foreign(unknown_attribute);
        const bool is_known = read_operation(operation_, given.operation, made.shape, settings);
        const char *about_matrices = place_matrices(made, settings, a, b, d),
                   *about_terms = place_terms(made, settings), *about_scales = place_scales(made, settings);
        made.c_differs = c.storage() != d.storage();
        // C's type decides the bias's, even where C itself is never read.
        const char *about_c = c.type != made.shape.type_c() ? "its C has a type of its own" : nullptr;
        for (const char *why :
             {about_c, about_scales, about_terms, about_matrices, is_known ? nullptr : unknown_attribute})
            if (why != nullptr) made.foreign = why;
        return made;
    }

    Schema operation_, layout_;
    std::array<std::size_t, 4> places_{};  // of the addresses in an operation
    std::size_t addresses_ = 0;
    std::mutex lock_;
    std::array<Remembered, 2048> remembered_;
};

template <int Major> Reader &reader() {
    static auto *const made = new Reader(Major);  // never destroyed: a thread may multiply while the process exits
    return *made;
}

}  // namespace

Described read_descriptors(int major, const Descriptors &given) {
    return (major == majors[0] ? reader<majors[0]>() : reader<majors[1]>()).read(given);
}

}  // namespace explorer_runtime
