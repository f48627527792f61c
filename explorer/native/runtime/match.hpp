// The one matcher: which picks may serve a call, and what rules out the nearest where none does.
#pragma once

#include "plan.hpp"

#include <cmath>
#include <tuple>
#include <utility>

namespace explorer_runtime {

// How op(X) is walked. A dimension of size 1 has no step, so layouts that differ only there are one.
inline std::array<Word, 3> walk(const Matrix &x, Word operation) {
    const Word down = x.rows > 1 ? 1 : 0, across = x.cols > 1 ? x.ld : 0;
    const Word conjugates = operation == conjugated && is_complex(x.type) ? 1 : 0;
    if (operation == as_stored) return {down, across, 0};
    return {across, down, conjugates};
}

// Calls `report(miss)` for each way in which the guard rules the call out, the plainest first.
template <typename Report> void compare(const Query &call, const Guard &guard, Report report) {
    const Shape &x = call.shape, &y = guard.tuned.shape;
    const auto differs = [&](Field field, Word got, Word wanted) { report(Miss{Reason::differs, got, wanted, field}); };
    const auto same = [&](Field field, Word got, Word wanted) {
        if (got != wanted) differs(field, got, wanted);
    };
    same(Field::groups, x.groups, y.groups);
    same(Field::m, x.m, y.m);
    same(Field::n, x.n, y.n);
    same(Field::k, x.k, y.k);
    same(Field::batch, x.batch, y.batch);
    same(Field::dtype, x.type_a, y.type_a);
    same(Field::dtype_b, x.type_b, y.type_b);
    same(Field::out_dtype, x.type_d, y.type_d);
    same(Field::compute, x.compute, y.compute);
    same(Field::epilogue, x.epilogue, y.epilogue);
    same(Field::bias_dtype, x.actual_bias_type(), y.actual_bias_type());
    same(Field::scaling, x.scaling_a(), y.scaling_a());
    if (x.scaling_a() == y.scaling_a()) same(Field::scaling_b, x.scaling_b(), y.scaling_b());
    same(Field::fast_accum, x.fast_accum, y.fast_accum);
    same(Field::sm_count, x.sm_count, y.sm_count);
    same(Field::indirect, x.indirect, y.indirect);
    same(Field::beta, call.beta == beta_zero ? 0 : 1, guard.tuned.beta == beta_zero ? 0 : 1);
    if (std::tie(x.m, x.n, x.k) != std::tie(y.m, y.n, y.k)) return;  // the storage then differs as a matter of course

    const bool same_a = walk(x.a(), x.op_a) == walk(y.a(), y.op_a), same_b = walk(x.b(), x.op_b) == walk(y.b(), y.op_b);
    if ((!same_a && x.op_a != y.op_a) || (!same_b && x.op_b != y.op_b)) {
        differs(Field::layout, 3 * x.op_a + x.op_b, 3 * y.op_a + y.op_b);
    } else {
        if (!same_a) differs(Field::lda, x.lda, y.lda);
        if (!same_b) differs(Field::ldb, x.ldb, y.ldb);
    }
    if (x.n > 1) same(Field::ldc, x.ldd, y.ldd);
    if (x.batch > 1 && x.indirect == 0) {
        same(Field::stride_a, x.stride_a, y.stride_a);
        same(Field::stride_b, x.stride_b, y.stride_b);
        same(Field::stride_c, x.stride_d, y.stride_d);
    }
    // A pick for misaligned pointers would be right on aligned ones, but far slower than their default call.
    const Word least = guard.tuned.alignment;
    if (call.alignment < least || (x.indirect == 0 && call.alignment >= max_alignment && least < max_alignment))
        differs(x.indirect != 0 ? Field::array_align : Field::align, call.alignment, least);
    const Word forbidden = call.forbidden | (call.beta == beta_on_device ? misreads_device_scalars : Word{0});
    if ((forbidden & guard.traits) != 0) report(Miss{Reason::forbidden, forbidden & guard.traits});
}

inline double distance(Word one, Word other) {
    return std::fabs(std::log(static_cast<double>(one) / static_cast<double>(other)));
}

// The picks whose guards admit the call. First comes the one that was tuned on the call most like it.
inline std::vector<const Pick *> admitting(const Plan &plan, const Query &call) {
    std::vector<const Pick *> found;
    if (!call.shape.is_valid() || call.needs_default_bits()) return found;
    for (const std::array<Word, 3> &key : Plan::keys_for(call.shape)) {
        const auto alike = plan.by_size[0].equal_range(key);
        for (auto each = alike.first; each != alike.second; ++each) {
            const Pick &pick = *each->second;
            const Word size = pick.guard.sizes.of(call.shape);
            bool admits = pick.guard.sizes.nearest(size) == size;
            if (admits) compare(call, pick.guard_for(call.shape), [&](const Miss &) { admits = false; });
            if (admits) found.push_back(&pick);
        }
    }
    const auto rank = [&](const Pick *pick) {
        const Query &tuned = pick->guard.tuned;
        const bool is_other_call = tuned.form != call.form || tuned.workspace != call.workspace;
        const Sizes &sizes = pick->guard.sizes;
        return std::make_tuple(-tuned.alignment, distance(sizes.of(tuned.shape), sizes.of(call.shape)), is_other_call,
                               pick->steps.empty());
    };
    std::stable_sort(found.begin(), found.end(), [&](const Pick *x, const Pick *y) { return rank(x) < rank(y); });
    return found;
}

// The picks that share two of m, n and k with the call and are nearest in the third, in the plan's order. Their number
// does not grow with the plan.
inline std::vector<const Pick *> neighbours(const Plan &plan, const Shape &call) {
    constexpr int max_each_way = 64;
    std::vector<const Pick *> found;
    for (std::size_t order = 0; order < plan.by_size.size(); ++order)
        for (const std::array<Word, 3> &sizes : Plan::keys_for(call)) {
            const Plan::Index &index = plan.by_size[order];
            const std::array<Word, 3> key = Plan::key(sizes, order);
            const auto take = [&](auto each, const auto &end) {
                for (int left = max_each_way; left > 0 && each != end; --left, ++each) {
                    if (each->first[0] != key[0] || each->first[1] != key[1]) break;
                    found.push_back(each->second);
                }
            };
            const auto middle = index.lower_bound(key);
            take(middle, index.end());
            take(std::make_reverse_iterator(middle), index.rend());
        }
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
}

// For a call that no guard admits.
inline Miss nearest_miss(const Plan &plan, const Query &call) {
    const Shape &x = call.shape;
    if (!x.is_valid()) return {Reason::invalid};
    if (call.needs_default_bits()) return {Reason::forbidden, call.forbidden & changes_bits};
    Miss nearest{Reason::nothing_like_it};
    std::pair<int, double> least{4, 0};  // a pick that differs in more than three fields explains nothing
    for (const Pick *pick : neighbours(plan, x)) {
        const Guard guard = pick->guard_for(x);
        const Shape &y = guard.tuned.shape;
        if ((x.m != y.m ? 1 : 0) + (x.n != y.n ? 1 : 0) + (x.k != y.k ? 1 : 0) > 1) continue;
        Miss first;
        int count = 0;
        compare(call, guard, [&](const Miss &miss) {
            if (count++ == 0) first = miss;
        });
        const std::pair<int, double> far{
            count, distance(x.m, y.m) + distance(x.n, y.n) + distance(x.k, y.k) + distance(x.batch, y.batch)};
        if (count > 0 && far < least) {
            least = far;
            nearest = first;
        }
    }
    return nearest;
}

}  // namespace explorer_runtime
