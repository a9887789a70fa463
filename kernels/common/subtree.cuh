// An op cut short at either end, for folding part of the tree: accumulators come in, go out, or
// both.
#pragma once

#include <redop/detail/functor.cuh>

namespace redop {

template <class Op, bool ReadsPartials, bool WritesPartials>
struct subtree_op : Op {
    using acc = typename Op::acc;
    struct carried { // wrapped, so that nothing rounds it or tidies its NaN
        acc value;
    };

    using in = detail::either<ReadsPartials, carried, typename Op::in>;
    using stored_in = detail::either<ReadsPartials, carried, typename Op::stored_in>;
    using out = detail::either<WritesPartials, carried, typename Op::out>;
    using stored_out = detail::either<WritesPartials, carried, typename Op::stored_out>;
    using words = detail::absent; // packed words are not the accumulators that travel
    static constexpr bool prepare_takes_args = Op::prepare_takes_args && !ReadsPartials;

    REDOP_FN acc prepare(const in &x, int rank, const typename Op::args *args) {
        if constexpr (ReadsPartials)
            return x.value;
        else
            return Op::prepare(x, rank, args);
    }

    REDOP_FN out finish(const acc &a, int n, const typename Op::state *state) {
        if constexpr (WritesPartials)
            return {a};
        else
            return Op::finish(a, n, state);
    }
};

} // namespace redop
