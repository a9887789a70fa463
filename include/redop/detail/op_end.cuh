/* Follows an op's source in C++: hands what it defined to detail::completed as one type. The
 * parentheses round the names keep argument-dependent lookup out. No include guard. */

struct redop_parts {
    using value = T;
    using stored = stored_t;
    using in = in_t;
    using acc = acc_t;
    using out = out_t;
    using args = args_t;
    using state = state_t;
    using words = redop_packed;
    using shortcut = redop_shortcut;
    using prepare_type = decltype(prepare);
    using combine_type = decltype(combine);
    using finish_type = decltype(finish);
    using setup_type = decltype(setup);

    template <class... A>
    REDOP_FN auto call_prepare(const A &...a) {
        return (prepare)(a...);
    }
    template <class... A>
    REDOP_FN auto call_combine(const A &...a) {
        return (combine)(a...);
    }
    template <class... A>
    REDOP_FN auto call_finish(const A &...a) {
        return (finish)(a...);
    }
    template <class... A>
    REDOP_FN auto call_setup(const A &...a) {
        return (setup)(a...);
    }
};

} /* namespace source */
