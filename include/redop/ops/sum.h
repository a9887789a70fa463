REDOP_FN T combine(T a, T b) { return redop_add(a, b); }

#if REDOP_SM && REDOP_IS_INTEGER && REDOP_BITS <= 16
struct redop_packed : redop::detail::packed_base {
    REDOP_FN uint32_t combine(uint32_t a, uint32_t b) {
        return REDOP_BITS == 8 ? __vadd4(a, b) : __vadd2(a, b);
    }
};
#endif
