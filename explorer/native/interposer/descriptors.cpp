// Asking for every attribute takes 0.7 µs, so answers are remembered by the descriptors' bytes. Addresses are left out,
// or each layer of a model would have an answer of its own, which has left the processor's caches by the time that it
// is needed again.

#include "descriptors.hpp"

#include "memo.hpp"
#include "schema.hpp"

#include <tuple>
#include <utility>

namespace explorer_runtime {
namespace {

Schema::Getter get_operation("cublasLtMatmulDescGetAttribute"), get_layout("cublasLtMatrixLayoutGetAttribute");
Schema::Setter set_operation("cublasLtMatmulDescSetAttribute"), set_layout("cublasLtMatrixLayoutSetAttribute");

int init_operation(int major, void *at, std::size_t bytes) {
    static Original<int(void *, std::size_t, int, int)> init("cublasLtMatmulDescInit_internal");
    return init(major, at, bytes, in_f32, f32);
}

int init_layout(int major, void *at, std::size_t bytes) {
    static Original<int(void *, std::size_t, int, Word, Word, Word)> init("cublasLtMatrixLayoutInit_internal");
    return init(major, at, bytes, f32, 1, 1, 1);
}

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

Reason place_matrices(Described &into, Settings &settings, Layout a, Layout b, const Layout &d) {
    Shape &shape = into.shape;
    const auto sizes = [](const Layout &x, Word operation) {
        return operation == as_stored ? std::pair{x.rows, x.cols} : std::pair{x.cols, x.rows};
    };
    const auto [m, k] = sizes(a, settings.op_a);
    if (m != d.rows || sizes(b, settings.op_b) != std::pair{k, d.cols}) return Reason::mismatched_sizes;
    if (std::tie(a.batch, a.indirect, b.batch, b.indirect) != std::tie(d.batch, d.indirect, d.batch, d.indirect))
        return Reason::mismatched_batches;
    if (std::max(settings.op_a, settings.op_b) > conjugated || std::min(settings.op_a, settings.op_b) < 0)
        return Reason::unknown_attribute;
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
    if (std::min(shape.op_a, shape.op_b) < 0) return Reason::conjugate_alone;
    return into.is_turned && shape.epilogue != no_epilogue ? Reason::row_major_epilogue : Reason::none;
}

Reason place_terms(Described &into, const Settings &x) {
    Shape &shape = into.shape;
    const auto pointer = [](Word value) { return reinterpret_cast<const void *>(value); };
    into.scalars_on_device = x.pointer_mode != 0;
    into.bias = pointer(x.bias);
    into.scale_a = pointer(x.scale_a);
    into.scale_b = pointer(x.scale_b);
    shape.bias_type = shape.actual_bias_type() == shape.usual_bias_type() ? usual_type : shape.bias_type;
    shape.fast_accum = is_fp8(shape.type_a) && shape.fast_accum != 0 ? 1 : 0;
    if ((x.pointer_mode | 1) != 1) return Reason::alpha_vector;
    if (x.scale_type != shape.scale_type()) return Reason::alpha_type;
    if (shape.epilogue != gelu_gradient)
        return (x.aux | x.aux_ld | x.aux_stride) != 0 ? Reason::unknown_attribute : Reason::none;
    into.bias = pointer(x.aux);
    const bool lies_as_d = x.aux_ld == shape.ldd && (shape.batch == 1 || x.aux_stride == shape.stride_d);
    return lies_as_d ? Reason::none : Reason::aux_layout;
}

// One scale a tensor may be left out, and is then 1.
Reason place_scales(Described &into, const Settings &x) {
    Shape &shape = into.shape;
    if (!is_fp8(shape.type_a))
        return (x.scale_a | x.scale_b | x.scale_mode_a | x.scale_mode_b) != 0 ? Reason::unknown_scales : Reason::none;
    const auto scaling = [](Word mode) -> Word {
        return std::find(scale_modes.begin() + by_tensor, scale_modes.end(), mode) - scale_modes.begin();
    };
    const Word of_a = scaling(x.scale_mode_a), of_b = scaling(x.scale_mode_b), finest = std::max(of_a, of_b);
    if (finest > by_nvfp4) return Reason::unknown_scales;
    shape.scaling = scaling_of(of_a, of_b);
    return into.is_turned && finest > by_vector ? Reason::row_major_scales : Reason::none;
}

class Reader {
  public:
    explicit Reader(int major)
        : operation_(major, init_operation, get_operation, set_operation, 23),
          layout_(major, init_layout, get_layout, set_layout, 8) {
        for (const Attribute each : {Attribute::bias, Attribute::aux, Attribute::scale_a, Attribute::scale_b})
            if (const auto place = operation_.place_of(each)) {
                places_[addresses_++] = *place;
                operation_.leave_out(*place);
            }
    }

    Described read(const Descriptors &given) {
        if (operation_.words == 0 || layout_.words == 0) return unsupported(Reason::unreadable_descriptors);
        if (given.operation == nullptr || given.a == nullptr || given.b == nullptr || given.c == nullptr ||
            given.d == nullptr)
            return unsupported(Reason::null_descriptor);
        std::array<Word, 5 * Schema::max_words> key;  // NOLINT(*-member-init): only what is copied in is read
        Hash hash;
        operation_.copy<1>({given.operation}, key.data(), hash);
        layout_.copy<4>({given.a, given.b, given.c, given.d}, &key[operation_.words], hash);
        // An address gives way to its word's number, counted from 1, so that the answer tells where to find it.
        for (std::size_t i = 0; i < addresses_; ++i)
            key[places_[i]] = read_as<Word>(given.operation, places_[i]) != 0 ? static_cast<Word>(places_[i] + 1) : 0;
        const std::size_t bytes = (operation_.words + 4 * layout_.words) * sizeof(Word);
        std::optional<Described> spare;
        const auto make = [&] { return ask({key.data(), given.a, given.b, given.c, given.d}); };
        Described found = remembered_.of({key.data(), bytes, hash.value()}, spare, make, [&](Described made) {
            made.serial = ++serials_;
            made.problem = digest_of(made.shape);
            return made;
        });
        for (const void **each : {&found.bias, &found.scale_a, &found.scale_b})
            if (const std::size_t place = address(*each) - 1; place < operation_.words)
                *each = read_as<const void *>(given.operation, place);
        return found;
    }

  private:
    [[gnu::cold]] static Described unsupported(Reason why) {
        Described made;
        made.unsupported = why;
        return made;
    }

    [[nodiscard]] Described ask(const Descriptors &given) const {
        Described made;
        Settings settings;
        Layout a, b, c, d;
        if (!read_layout(layout_, given.a, a) || !read_layout(layout_, given.b, b) ||
            !read_layout(layout_, given.c, c) || !read_layout(layout_, given.d, d))
            return unsupported(Reason::unknown_attribute);
        const bool is_known = read_operation(operation_, given.operation, made.shape, settings);
        const Reason about_matrices = place_matrices(made, settings, a, b, d),
                     about_terms = place_terms(made, settings), about_scales = place_scales(made, settings);
        made.c_differs = c.storage() != d.storage();
        // C's type decides the bias's, even where C itself is never read.
        const Reason about_c = c.type != made.shape.type_c() ? Reason::c_type : Reason::none;
        for (const Reason why :
             {about_c, about_scales, about_terms, about_matrices, is_known ? Reason::none : Reason::unknown_attribute})
            if (why != Reason::none) made.unsupported = why;
        return made;
    }

    Schema operation_, layout_;
    std::array<std::size_t, 4> places_{};  // of the addresses in an operation
    std::size_t addresses_ = 0;
    Word serials_ = 0;
    Memo<Described> remembered_{4096};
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
