// Seeded random collectives, back to back, each one checked. SOAK_CALLS and SOAK_SEED override.
#include <redop/interpose.h>

#include <chrono>
#include <map>
#include <random>
#include <thread>

#include "collective/world.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using oracle::Bytes;

namespace {

constexpr int RANKS = 4;
constexpr size_t PERIOD = 4099, POOL_BYTES = 1 << 20, OUTPUT_BYTES = 16 << 20;

// An op's inputs, which lie in both arenas, and their results. A call takes a random stretch of
// them, so what an earlier call left behind cannot pass for its result.
struct Pool {
    oracle::Op op;
    samples::Handle handle;
    size_t in_size, out_size, elements, at;
    Bytes results, scattered; // These differ on the int8 wire.
};

std::vector<Pool> make_pools(uint64_t seed, int wire_group) {
    std::vector<Pool> pools;
    for (const oracle::Op &plain : {oracle::Op{"avg", REDOP_BF16},
                                    {"sum", REDOP_F32},
                                    {"premulsum", REDOP_F16},
                                    {"sum", REDOP_E4M3, true},
                                    {"avg", REDOP_I64},
                                    {"max", REDOP_I8},
                                    {"sum", REDOP_BF16, false, {}, wire_group}}) {
        oracle::Op op = samples::with_args(plain, RANKS, seed);
        const size_t period = op.wire_group ? PERIOD / 32 * 32 + 32 : PERIOD;
        auto sources = samples::sources(op, RANKS, period, seed);
        size_t periods = POOL_BYTES / sources[0].size(), at = pools.size() * POOL_BYTES;
        Bytes input = repeated(sources[world::rank()], periods);
        for (bool registered : {false, true})
            world::copy(world::arena(registered) + at, input.data(), input.size());
        pools.push_back({op,
                         samples::create(op, world::rank()),
                         oracle::in_size(op),
                         oracle::out_size(op),
                         periods * period,
                         at,
                         repeated(oracle::fold(op, sources), periods),
                         {}});
        op.scatters = true;
        pools.back().scattered = repeated(oracle::fold(op, sources), periods);
    }
    return pools;
}

struct Call {
    const Pool *pool;
    Collective collective;
    size_t first, count, at; // in the pool; NCCL's argument; in the output area
    int root, stream;
    bool in_place;

    size_t inputs() const {
        return collective == Collective::reduce_scatter ? RANKS * count : count;
    }
    size_t own_first() const {
        return collective == Collective::reduce_scatter ? world::rank() * count : 0;
    }
    size_t result_at() const { return at + (in_place ? own_first() * pool->in_size : 0); }
};

class Soak : public testing::Test {
protected:
    const uint64_t seed = sandbox::number("SOAK_SEED", 1);
    std::mt19937_64 shared{seed}, own{seed * RANKS + world::rank()};
    std::vector<Pool> pools;
    std::map<std::string, size_t> paths;

    // A call that `follows` another has its op and mostly its stream, so that a group has lists.
    Call draw(size_t at, const Call *follows) {
        const Pool &pool = follows ? *follows->pool : pools[shared() % pools.size()];
        Call call = {&pool, static_cast<Collective>(shared() % 3), 0, 0, at, 0, 0, false};
        size_t most = shared() % 16 ? size_t{2} << shared() % 11 : pool.elements / RANKS;
        call.count = 1 + shared() % most;
        call.first = shared() % (pool.elements - call.inputs() + 1);
        if (shared() % 2) {
            call.first -= call.first % 16;
            call.count = std::max<size_t>(call.count - call.count % 16, 1);
        }
        if (pool.op.wire_group) { // Only whole blocks have the same bits wherever they lie.
            call.count = std::max<size_t>(call.count / 32 * 32, 32);
            call.first = std::min(call.first, pool.elements - call.inputs()) / 32 * 32;
        }
        call.root = static_cast<int>(shared() % RANKS);
        call.stream =
            follows && own() % 16 ? follows->stream : static_cast<int>(own() % world::STREAMS);
        call.in_place = shared() % 8 == 0 && pool.in_size == pool.out_size;
        return call;
    }

    std::vector<Call> draw_batch(size_t most) {
        std::vector<Call> calls;
        const size_t run = size_t{1} << shared() % 8;
        for (size_t at = 0; calls.size() < most && at < OUTPUT_BYTES;) {
            const bool follows = !calls.empty() && shared() % run;
            const Call &call = calls.emplace_back(draw(at, follows ? &calls.back() : nullptr));
            at += (call.in_place ? call.inputs() : call.count) * call.pool->out_size / 16 * 16 + 16;
        }
        return calls;
    }

    char *outputs(char *arena) const { return arena + pools.size() * POOL_BYTES; }

    void issue(const Call &call, redop_comm_t comm, char *arena, redop_stream_t stream) {
        const Pool &pool = *call.pool;
        char *send = arena + pool.at + call.first * pool.in_size;
        char *recv = outputs(arena) + call.result_at();
        if (call.in_place) {
            world::start_copy(outputs(arena) + call.at, send, call.inputs() * pool.in_size, stream);
            send = outputs(arena) + call.at;
        }
        if (own() % 500 == 0)
            std::this_thread::sleep_for(std::chrono::microseconds(own() % 300));
        ASSERT_OK(call_collective(call.collective, send, recv, call.count, pool.op.type,
                                  pool.handle.get(), call.root, comm, stream));
        paths[redop_comm_last_path(comm)]++;
    }

    void check(const std::vector<Call> &calls, char *arena, size_t done) const {
        const Call &last = calls.back();
        Bytes got(last.result_at() + last.count * last.pool->out_size);
        world::copy(got.data(), outputs(arena), got.size());
        for (const Call &call : calls) {
            const size_t size = call.pool->out_size;
            if (call.collective == Collective::reduce && call.root != world::rank())
                continue;
            const Bytes &results = call.collective == Collective::reduce_scatter
                                       ? call.pool->scattered
                                       : call.pool->results;
            ASSERT_EQ(std::memcmp(&got[call.result_at()],
                                  &results[(call.first + call.own_first()) * size],
                                  call.count * size),
                      0)
                << "seed " << seed << ", call " << done + (&call - calls.data()) << ": "
                << call.pool->op << ", count " << call.count;
        }
    }

    void run_batch(const std::vector<Call> &calls, redop_comm_t comm, char *arena) {
        const bool in_a_graph = shared() % 8 == 0, in_a_group = shared() % 2;
        auto issue_all = [&] {
            ASSERT_OK(in_a_group ? redop_group_start() : REDOP_OK);
            for (const Call &call : calls)
                issue(call, comm, arena, world::stream(in_a_graph ? 0 : call.stream));
            ASSERT_OK(in_a_group ? redop_group_end() : REDOP_OK);
        };
        if (in_a_graph)
            world::replay_twice(issue_all);
        else
            issue_all();
        world::wait();
        ASSERT_OK(redop_comm_status(comm));
    }
};

TEST_F(Soak, EveryCallIsRight) {
    const redop_comm_t by_memory = world::comm_for(RANKS, Route::memory),
                       by_messages = world::layout() != Layout::one_node
                                         ? by_memory
                                         : world::comm_for(RANKS, Route::messages);
    if (!by_memory)
        return;
    pools = make_pools(seed, redop_comm_wire_group(by_memory));
    for (const Pool &pool : pools)
        for (redop_comm_t comm : {by_memory, by_messages})
            ASSERT_OK(redop_comm_prepare(comm, pool.handle.get()));

    const size_t wanted = sandbox::number("SOAK_CALLS", 20000);
    size_t done = 0;
    for (size_t batch = 0; done < wanted; batch++) {
        bool messages = batch % 8 == 1;
        char *arena = world::arena(shared() % 2);
        std::vector<Call> calls = draw_batch(1 + shared() % (messages ? 100 : 500));
        run_batch(calls, messages ? by_messages : by_memory, arena);
        check(calls, arena, done);
        done += calls.size();
    }
    if (world::is_one_node())
        EXPECT_GE(paths.size(), world::on_gpu && !lacks_peer_access() ? 6U : 4U);
    else
        EXPECT_GT(paths[world::on_gpu ? "nodes-fused" : "mpi-nodes"] *
                      paths[world::on_gpu ? "nodes-fused-one-shot" : "mpi-one-shot"],
                  0U);
    if (world::rank() == 0)
        printf("seed %lu: %zu collectives checked, on %zu paths\n", seed, done,
               paths.size() - paths.count("none"));
}

} // namespace
