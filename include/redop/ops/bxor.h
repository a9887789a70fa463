REDOP_FN T combine(T a, T b) { return (T)(a ^ b); }

#if REDOP_SM && REDOP_IS_INTEGER
struct redop_packed : redop::detail::packed_base {
    REDOP_FN uint32_t combine(uint32_t a, uint32_t b) { return a ^ b; }
};
#endif
