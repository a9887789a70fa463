/* Turns what an op's source defined into a functor on packs. op_end.h is the C counterpart. */
#ifndef REDOP_DETAIL_FUNCTOR_CUH
#define REDOP_DETAIL_FUNCTOR_CUH

#include <redop/detail/layout.h>
#include <redop/pack.cuh>

namespace redop::detail {

struct absent {};

template <class T>
inline constexpr bool given = !same<T, absent> && !same<T, void(absent)>;

/* An op may define `struct redop_packed`, the same three steps on a 32-bit word of elements. It
 * must give the same bits. Deriving from this supplies the steps that do nothing. */
struct packed_base {
    REDOP_FN uint32_t prepare(uint32_t word, const void *) { return word; }
    REDOP_FN uint32_t finish(uint32_t word, const void *) { return word; }
};

/* Checks an op, and fills in what it left out. */
template <class Parts>
struct completed {
    static constexpr bool own_in = given<typename Parts::in>;
    static constexpr bool own_out = own_in || given<typename Parts::out>;
    static constexpr bool has_args = given<typename Parts::args>;

    using in = either<own_in, typename Parts::in, typename Parts::value>;
    using acc = either<given<typename Parts::acc>, typename Parts::acc, in>;
    using out = either<given<typename Parts::out>, typename Parts::out, in>;
    using stored_in = either<own_in, in, typename Parts::stored>;
    using stored_out = either<own_out, out, typename Parts::stored>;
    using args = either<has_args, typename Parts::args, char>;
    using state = either<given<typename Parts::state>, typename Parts::state, args>;
    using words = typename Parts::words;
    /* An op whose steps are slow only for rare values may define `struct redop_shortcut`, with a
     * cheaper combine and finish on unprepared inputs, and a test. If `holds` of a result of that
     * combine is true, it is true of each operand, and the op's own steps give the same bits. */
    using shortcut = typename Parts::shortcut;

    using prepare_type = typename Parts::prepare_type;
    using combine_type = typename Parts::combine_type;
    using finish_type = typename Parts::finish_type;
    using setup_type = typename Parts::setup_type;
    static constexpr bool prepare_takes_args = same<prepare_type, acc(in, int, const args *)>;

    static_assert(same<combine_type, acc(acc, acc)> ||
                      same<combine_type, acc(acc, acc, const state *)>,
                  REDOP_RULE_COMBINE);
    static_assert(given<prepare_type> ? same<prepare_type, acc(in)> ||
                                            same<prepare_type, acc(in, int)> || prepare_takes_args
                                      : same<acc, in> || !(__is_class(acc) || __is_class(in)),
                  REDOP_RULE_PREPARE);
    static_assert(given<finish_type> ? same<finish_type, out(acc)> ||
                                           same<finish_type, out(acc, int)> ||
                                           same<finish_type, out(acc, int, const state *)>
                                     : same<acc, out> || !(__is_class(acc) || __is_class(out)),
                  REDOP_RULE_FINISH);
    static_assert(given<typename Parts::state> ? same<setup_type, state(int, const args *)>
                                               : !given<setup_type>,
                  REDOP_RULE_SETUP);
    static_assert(!own_in || __is_class(in) || __is_union(in), REDOP_RULE_STRUCT);
    static_assert(sizeof(in) <= REDOP_LIMIT_ELEMENT && sizeof(out) <= REDOP_LIMIT_ELEMENT,
                  REDOP_RULE_ELEMENT);
    static_assert(sizeof(acc) <= REDOP_LIMIT_ACCUMULATOR, REDOP_RULE_ACCUMULATOR);
    static_assert(sizeof(args) <= REDOP_LIMIT_ARGS && sizeof(state) <= REDOP_LIMIT_ARGS,
                  REDOP_RULE_ARGS);
    static_assert((alignof(in) | alignof(acc) | alignof(out) | alignof(args) | alignof(state)) <
                      size_t{2} * REDOP_LIMIT_ALIGNMENT,
                  REDOP_RULE_ALIGNMENT);

    REDOP_FN state setup(int n, const args *data) {
        if constexpr (given<setup_type>)
            return Parts::call_setup(n, data);
        else
            return data ? *data : state{};
    }

    REDOP_FN acc prepare(const in &x, int rank, const args *data) {
        if constexpr (same<prepare_type, acc(in)>)
            return Parts::call_prepare(x);
        else if constexpr (same<prepare_type, acc(in, int)>)
            return Parts::call_prepare(x, rank);
        else if constexpr (prepare_takes_args)
            return Parts::call_prepare(x, rank, data);
        else
            return static_cast<acc>(x);
    }

    REDOP_FN acc combine(const acc &a, const acc &b, const state *shared) {
        if constexpr (same<combine_type, acc(acc, acc)>)
            return Parts::call_combine(a, b);
        else
            return Parts::call_combine(a, b, shared);
    }

    REDOP_FN out finish(const acc &a, int n, const state *shared) {
        if constexpr (same<finish_type, out(acc)>)
            return Parts::call_finish(a);
        else if constexpr (same<finish_type, out(acc, int)>)
            return Parts::call_finish(a, n);
        else if constexpr (given<finish_type>)
            return Parts::call_finish(a, n, shared);
        else
            return static_cast<out>(a);
    }
};

template <class T>
REDOP_INLINE T one_nan(const T &x) {
    if constexpr (same<T, float>)
        return redop_canonical_f32(x);
    else if constexpr (same<T, double>)
        return redop_canonical_f64(x);
    else if constexpr (same<T, redop_c64_t>)
        return redop_canonical_c64(x);
    else if constexpr (same<T, redop_c128_t>)
        return redop_canonical_c128(x);
    else
        return x;
}

enum class way { tested, shortcut, in_full };

/* An op on packs of In that gives packs of Out. <redop/functors.cuh> documents its use. */
template <class Op, class In, class Out>
class pack_functor {
    template <int N>
    static constexpr bool by_words = REDOP_SM != 0 && given<typename Op::words> &&
                                     sizeof(In) == sizeof(Out) && sizeof(In) * N % 4 == 0;
    using shortcut = typename Op::shortcut;

public:
    using in_type = In;
    using out_type = Out;
    using args_type = typename Op::args;

    /* The accumulators of N lanes. */
    template <int N>
    struct partial {
        either<by_words<N>, pack<uint32_t, (sizeof(In) * N + 3) / 4>, pack<typename Op::acc, N>> of;
    };

    REDOP_INLINE explicit pack_functor(int n, const args_type *args = nullptr)
        : n_(n), state_(Op::setup(n, args)) {}

    template <int N>
    REDOP_INLINE partial<N> prepare(const pack<In, N> &x, int rank,
                                    const args_type *args = nullptr) const {
        partial<N> a;
        if constexpr (by_words<N>) {
            a.of = bit_cast<decltype(a.of)>(x);
            for (uint32_t &word : a.of.lane)
                word = Op::words::prepare(word, args);
        } else {
            auto values = cast<typename Op::in>(x);
            if constexpr (given<shortcut> && same<typename Op::in, typename Op::acc>) {
                if (way_ == way::shortcut)
                    return {values};
            }
            for (int i = 0; i < N; i++)
                a.of.lane[i] = Op::prepare(values.lane[i], rank, args);
        }
        return a;
    }

    template <int N>
    REDOP_INLINE partial<N> combine(const partial<N> &left, const partial<N> &right) const {
        partial<N> a;
        for (size_t i = 0; i < sizeof a.of.lane / sizeof a.of.lane[0]; i++) {
            if constexpr (by_words<N>)
                a.of.lane[i] = Op::words::combine(left.of.lane[i], right.of.lane[i]);
            else if constexpr (given<shortcut>)
                a.of.lane[i] = shortcut::combine(left.of.lane[i], right.of.lane[i]);
            else
                a.of.lane[i] = Op::combine(left.of.lane[i], right.of.lane[i], &state_);
        }
        if constexpr (given<shortcut>) {
            if (goes_in_full(a))
                for (int i = 0; i < N; i++)
                    a.of.lane[i] = combine_in_full(left.of.lane[i], right.of.lane[i], state_);
        }
        return a;
    }

    template <int N>
    REDOP_INLINE pack<Out, N> finish(partial<N> a) const {
        if constexpr (by_words<N>) {
            for (uint32_t &word : a.of.lane)
                word = Op::words::finish(word, &state_);
            return bit_cast<pack<Out, N>>(a.of);
        } else if constexpr (given<shortcut> && same<typename Op::out, typename Op::acc>) {
            if (goes_in_full(a))
                for (auto &lane : a.of.lane)
                    lane = finish_in_full(lane, n_, state_);
            else
                for (auto &lane : a.of.lane)
                    lane = shortcut::finish(lane, n_);
            return cast<Out>(a.of);
        } else {
            pack<typename Op::out, N> values;
            for (int i = 0; i < N; i++) {
                values.lane[i] = Op::finish(a.of.lane[i], n_, &state_);
                if constexpr (!is_narrow<Out>) /* narrowing sees to NaN itself */
                    values.lane[i] = one_nan(values.lane[i]);
            }
            return cast<Out>(values);
        }
    }

    /* An op with a shortcut tests each node of a tree. A kernel that can read its leaves again does
     * better to take the shortcut blindly, test the root, and go the long way only if that fails.
     */
    static constexpr bool has_shortcut = given<shortcut>;

    template <class Functor>
    REDOP_FN Functor going(way how, Functor op) {
        op.way_ = how;
        return op;
    }

    template <int N>
    REDOP_FN bool shortcut_holds(const partial<N> &a) {
        if constexpr (has_shortcut) {
            typename Op::acc all = a.of.lane[0];
            for (int i = 1; i < N; i++)
                all = shortcut::combine(all, a.of.lane[i]);
            return __builtin_expect(shortcut::holds(all), 1);
        } else {
            return true;
        }
    }

private:
    int n_;
    typename Op::state state_;
    way way_ = way::tested; /* always known to the compiler */

    template <int N>
    REDOP_INLINE bool goes_in_full(const partial<N> &a) const {
        return way_ == way::in_full || (way_ == way::tested && !shortcut_holds(a));
    }

    /* These take one lane at a time, so that a call needs few of its caller's registers. */
    template <class Acc>
    static REDOP_OUT_OF_LINE Acc combine_in_full(Acc left, Acc right, typename Op::state state) {
        return Op::combine(left, right, &state);
    }

    template <class Acc>
    static REDOP_OUT_OF_LINE Acc finish_in_full(Acc a, int n, typename Op::state state) {
        return one_nan(Op::finish(a, n, &state));
    }
};

} // namespace redop::detail

#endif
