// kernels/common/ptx.cuh on the CPU. Memory is sequentially consistent, so fences do nothing.
#pragma once

#include <redop/pack.cuh>

namespace redop::ptx {

using vector = pack<uint32_t, 4>;

enum class reuse { normal, streaming, twice };

template <class T>
T read(const void *from) {
    simulator::check_access(from, sizeof(T));
    T x;
    memcpy(&x, from, sizeof x);
    return x;
}

template <class T>
void write(void *to, const T &x) {
    simulator::maybe_yield();
    simulator::check_access(to, sizeof x);
    memcpy(to, &x, sizeof x);
}

// A thread that polls lets the others run, or it would spin for ever.
template <class T>
T poll(const void *from) {
    simulator::yield();
    return read<T>(from);
}

template <reuse>
vector load(const void *from) {
    simulator::maybe_yield();
    return read<vector>(from);
}

template <reuse>
void store(void *to, const vector &v) {
    if (!simulator::link_holds(to, &v))
        write(to, v);
}

inline uint32_t load_short(const void *from) { return read<uint16_t>(from); }
inline void store_short(void *to, uint32_t x) { write(to, static_cast<uint16_t>(x)); }

inline void prefetch(const void *from, uint32_t bytes) {
    read<vector>(from);
    read<vector>(static_cast<const char *>(from) + bytes - sizeof(vector));
}

inline void await_previous_kernel() {}
inline void admit_next_kernel() {}

inline uint32_t load_relaxed(const uint32_t *from) { return poll<uint32_t>(from); }
inline uint32_t load_acquire(const uint32_t *from) { return poll<uint32_t>(from); }
inline void store_relaxed(uint32_t *to, uint32_t x) { write(to, x); }
inline void store_release(uint32_t *to, uint32_t x) { write(to, x); }

struct alignas(8) ll_word {
    uint32_t word, epoch;
};

inline void send(void *to, ll_word x) { write(to, x); }
inline void send_release(void *to, ll_word x) { write(to, x); }
inline ll_word peek(const void *from) { return poll<ll_word>(from); }
inline ll_word peek_acquire(const void *from) { return poll<ll_word>(from); }

// The two halves of a line may arrive apart.
inline void send_two(void *to, ll_word a, ll_word b) {
    simulator::check_access(to, 2 * sizeof a);
    write(to, a);
    write(static_cast<ll_word *>(to) + 1, b);
}

inline pack<ll_word, 2> peek_two(const void *from, bool wanted, const pack<ll_word, 2> &otherwise) {
    return wanted ? poll<pack<ll_word, 2>>(from) : otherwise;
}

inline void sync(int barrier, int threads) { simulator::barrier(barrier, threads, false); }
inline bool sync_any(int barrier, int threads, bool condition) {
    return simulator::barrier(barrier, threads, condition);
}

inline uint64_t nanoseconds() { return simulator::nanoseconds(); }

} // namespace redop::ptx
