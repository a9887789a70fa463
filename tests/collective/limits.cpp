// What a long or a large job needs: nothing leaks, and counts are 64 bits wide.
#include <malloc.h>

#include <filesystem>

#include "collective/world.h"
#include "support/sandbox.h"

using oracle::Bytes;

namespace {

constexpr int RANKS = 2;

struct Usage {
    long heap, mappings, descriptors, threads, device;
};

long entries_in(const char *folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
}

Usage usage() {
    MPI_Barrier(world::first(RANKS));
    std::string maps = sandbox::read("/proc/self/maps");
    long mappings = std::count(maps.begin(), maps.end(), '\n');
    maps = std::string();
    struct mallinfo2 heap = mallinfo2();
    Usage now = {static_cast<long>(heap.uordblks + heap.hblkhd), mappings,
                 entries_in("/proc/self/fd"), entries_in("/proc/self/task"),
                 static_cast<long>(world::device_bytes_in_use())};
    MPI_Barrier(world::first(RANKS));
    return now;
}

void cycle(Route route, size_t times) {
    char *buffer = world::arena(false);
    for (size_t i = 0; i < times; i++) {
        redop_comm_t comm;
        ASSERT_OK(world::create_on_route(&comm, RANKS, route));
        ASSERT_OK(redop_allreduce(buffer, buffer, 100000, REDOP_U32,
                                  samples::create({"sum", REDOP_U32}).get(), comm,
                                  world::stream()));
        ASSERT_OK(redop_comm_destroy(comm));
    }
}

// Each cycle on the GPU's message route makes an NCCL communicator, which is slow.
TEST(Leaks, CreatingAndDestroyingLeavesNothingBehind) {
    if (world::first(RANKS) == MPI_COMM_NULL)
        return;
    const size_t cycles = sandbox::number("SOAK_CYCLES", world::on_gpu ? 100 : 1000);
    for (Route route : world::routes()) {
        bool slow = world::on_gpu && route == Route::messages;
        cycle(route, slow ? 1 : 20);
        Usage before = usage();
        cycle(route, slow ? cycles / 100 + 1 : cycles);
        Usage after = usage();
        EXPECT_LE(after.descriptors, before.descriptors);
        EXPECT_LE(after.threads, before.threads);
        EXPECT_LE(after.device, before.device);
        if (!sandbox::is_sanitized) { // whose allocator holds on to freed memory, and finds leaks
            EXPECT_LE(after.mappings, before.mappings + 8);
            EXPECT_LE(after.heap, before.heap + (world::on_gpu ? 1 << 20 : 16 << 10));
        }
    }
}

TEST(Large, MoreThanTwoToThe31Elements) {
    if (sandbox::is_sanitized)
        GTEST_SKIP() << "a sanitizer makes it too slow";
    const redop_comm_t comms[] = {world::comm_for(RANKS, Route::memory),
                                  world::comm_for(RANKS, Route::messages)};
    if (!comms[0])
        return;
    const size_t period = 1000003, periods = 2149, count = period * periods;
    static_assert(count > (size_t{1} << 31) + period);
    const oracle::Op op = {"avg", REDOP_U8};
    const auto sources = samples::sources(op, RANKS, period, 1);
    const Bytes expected = oracle::fold(op, sources);
    const std::shared_ptr<char> buffer = world::allocate(count);
    Bytes got(period);
    for (redop_comm_t comm : comms) {
        for (size_t at = 0; at < count; at += period)
            world::copy(buffer.get() + at, sources[world::rank()].data(), period);
        ASSERT_OK(redop_allreduce(buffer.get(), buffer.get(), count, op.type,
                                  samples::create(op).get(), comm, world::stream()));
        world::wait();
        for (size_t at = 0; at < count; at += period) {
            world::copy(got.data(), buffer.get() + at, period);
            ASSERT_TRUE(got == expected) << "from element " << at;
        }
    }
}

} // namespace
