// The plans, on seeded random shapes.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "kernels/collective/abi.h"

extern "C" {
#include "plan/peer.h"
}

namespace {

shape_t random_shape(std::mt19937_64 &random, int most_ranks, int most_bits) {
    const size_t sizes[][2] = {{1, 1}, {1, 4},   {2, 2},   {2, 4},     {4, 4},  {8, 8},
                               {3, 8}, {12, 12}, {20, 20}, {256, 256}, {1, 256}};
    const size_t *size = sizes[random() % std::size(sizes)];
    int ranks = 2 + static_cast<int>(random() % (most_ranks - 1));
    return {static_cast<collective_t>(random() % 3),
            ranks,
            static_cast<int>(random() % ranks),
            1 + random() % (size_t{1} << random() % most_bits),
            nullptr,
            size[0],
            size[1],
            0};
}

TEST(Plan, EveryRankGetsEachResultOnceAndPiecesFitTheirSlots) {
    std::mt19937_64 random(1);
    for (int trial = 0; trial < 1500; trial++) {
        shape_t shape = random_shape(random, 12, 15);
        size_t slot = PLAN_MIN_SLOT_BYTES * (1 + random() % 8);
        plan_t plan = plan_make(&shape, random() % 2, slot);
        int rank = static_cast<int>(random() % shape.ranks);
        std::vector<int> times(shape_input_count(&shape)), wanted(times.size());
        range_t output = shape_output(&shape, rank);
        std::fill_n(wanted.begin() + static_cast<long>(output.first), output.count, 1);
        for (size_t round = 0; round < plan.rounds; round++) {
            for (int owner = 0; owner < shape.ranks; owner++) {
                range_t piece = plan_piece(&plan, round, owner);
                ASSERT_LE(piece.count * std::max(shape.in_size, shape.out_size), slot);
                for (size_t i = 0; plan_delivers(&plan, owner, rank) && i < piece.count; i++)
                    times.at(piece.first + i)++;
            }
        }
        ASSERT_EQ(times, wanted) << "trial " << trial;
    }
}

TEST(Plan, TwoShotsSendNoMoreThanARing) {
    std::mt19937_64 random(2);
    for (int trial = 0; trial < 500; trial++) {
        shape_t shape = random_shape(random, 16, 1);
        shape.out_size = shape.in_size;
        shape.count = (1 << 18) + random() % (1 << 20);
        plan_t plan = plan_make(&shape, false, 1 << 22);
        double n = shape.ranks, total = static_cast<double>(shape_input_count(&shape));
        double ring = shape.collective == REDUCE
                          ? total
                          : (shape.collective == ALLREDUCE ? 2 : 1) * total * (n - 1) / n;
        for (int rank = 0; rank < shape.ranks; rank++) {
            size_t sent = 0;
            for (size_t round = 0; round < plan.rounds; round++)
                for (int other = 0; other < shape.ranks; other++)
                    if (other != rank)
                        sent += plan_piece(&plan, round, other).count +
                                plan_delivers(&plan, rank, other) *
                                    plan_piece(&plan, round, rank).count;
            ASSERT_LE(static_cast<double>(sent), ring + 128 * n)
                << "trial " << trial; // pieces are whole cache lines
        }
    }
}

TEST(Plan, PeerCallsFitALayoutThatFitsTheScratch) {
    std::mt19937_64 random(3);
    int with_ll[2] = {}; // in one shot, and in two
    for (int trial = 0; trial < 20000; trial++) {
        shape_t shape = random_shape(random, MAX_PEERS, 36);
        size_t scratch = size_t{4} << (20 + random() % 6), limit = 1 + random() % 128;
        const size_t blocks = 1 + random() % 128, ll_bytes = random() % (4 << 20);
        const int sharing = 1 + static_cast<int>(random() % shape.ranks);
        const scratch_layout_t layout =
            trial % 4 ? scratch_layout(shape.ranks, sharing, blocks, ll_bytes, scratch)
                      : host_scratch_layout(shape.ranks, blocks, ll_bytes, scratch);
        ASSERT_LE(layout.total_bytes, scratch);
        size_t lanes = pack_lanes(shape.in_size, 4, shape.out_size);
        peer_plan_t call = {};
        call.plan.shape = shape;
        peer_plan_list(&call, &layout, lanes, limit, SPREAD_UNLESS_TINY);
        ASSERT_GE(call.blocks, 1U);
        ASSERT_LE(call.blocks, std::min(layout.blocks, limit));
        ASSERT_EQ(call.tile % lanes, 0U);
        ASSERT_EQ(call.plan.rounds, 1U);
        ASSERT_LE(call.steps, UINT32_MAX);
        ASSERT_GE(call.tile * call.blocks * (call.is_ll ? 1 : call.steps * WARP_GROUPS),
                  call.plan.piece);
        size_t travels = shape.in_size + (call.plan.shares_results ? shape.out_size : 0);
        if (call.is_ll) {
            ASSERT_LE(2 * call.tile * travels, layout.line_bytes);
            ASSERT_LE(call.plan.piece * travels * (shape.ranks - 1), layout.ll_bytes);
        } else {
            ASSERT_LE(call.tile * std::max(shape.in_size, shape.out_size), layout.slot_bytes);
        }
        with_ll[call.plan.shares_results] += call.is_ll;
    }
    EXPECT_GT(with_ll[0], 2000);
    EXPECT_GT(with_ll[1], 200);
}

TEST(Plan, PeerKernelsFoldEachElementOnceForEveryRankThatWantsIt) {
    std::mt19937_64 random(4);
    for (int trial = 0; trial < 3000; trial++) {
        peer_plan_t call = {};
        const shape_t shape = call.plan.shape = random_shape(random, MOST_KERNEL_RANKS, 18);
        const scratch_layout_t layout = scratch_layout(shape.ranks, 1, 16, 1 << 20, 128 << 20);
        peer_plan_list(&call, &layout, pack_lanes(shape.in_size, 4, shape.out_size), 16,
                       SPREAD_UNLESS_TINY);
        const work_shape_t work = peer_work_shape(&call);
        size_t covered = 0;
        for (int k = 0; k < shape.ranks; k++) {
            const int owner = (work.first_owner + k) % shape.ranks;
            const shard_t shard = shard_of(&work, owner, shape.ranks);
            const range_t output = shape_output(&shape, owner);
            ASSERT_LE(shard.count, call.plan.piece);
            ASSERT_TRUE(!shard.count ||
                        shard.first == (call.plan.shares_results ? covered : output.first));
            ASSERT_TRUE(call.plan.shares_results || shard.count == output.count);
            covered += shard.count;
        }
        ASSERT_TRUE(!call.plan.shares_results || covered == shape.count) << "trial " << trial;
    }
}

std::vector<peer_plan_t> plan_all_reduces(const std::vector<size_t> &bytes, size_t blocks) {
    std::vector<peer_plan_t> calls(bytes.size());
    for (size_t i = 0; i < calls.size(); i++) {
        calls[i].plan.shape = {ALLREDUCE, 4, 0, bytes[i] / 2, nullptr, 2, 2, 0};
        calls[i].next = i + 1 < calls.size() ? &calls[i + 1] : nullptr;
    }
    const scratch_layout_t layout = scratch_layout(4, 1, blocks, 1 << 20, 128 << 20);
    peer_plan_list(calls.data(), &layout, 8, SIZE_MAX, SPREAD_UNLESS_TINY);
    return calls;
}

TEST(Plan, AListKeepsAllChannelsEquallyBusyWithOneProtocol) {
    std::mt19937_64 random(5);
    for (int trial = 0; trial < 500; trial++) {
        std::vector<size_t> bytes = {8192, 64}, turns(2 + random() % 127);
        while (random() % 40)
            bytes.push_back(2 + random() % (size_t{4} << random() % (1 + trial % 24)));
        const std::vector<peer_plan_t> calls = plan_all_reduces(bytes, turns.size());
        if (calls[0].channels != turns.size())
            continue; // The scratch holds fewer.
        for (const peer_plan_t &call : calls) {
            ASSERT_EQ(call.is_ll, calls[0].is_ll);
            ASSERT_LE(call.blocks, call.channels);
            for (size_t block = 0; block < call.blocks; block++)
                turns[(call.first_channel + block) % call.channels]++;
        }
        ASSERT_TRUE(std::is_sorted(turns.rbegin(), turns.rend()));
        ASSERT_LE(turns.front() - turns.back(), 1U);
    }
}

TEST(Plan, ACallsHashCoversItsListOnlyIfThatIsSpread) {
    auto first_hash = [](const std::vector<size_t> &bytes) {
        return plan_all_reduces(bytes, 16)[0].hash;
    };
    EXPECT_EQ(first_hash({64, 64}), first_hash({64}));
    EXPECT_EQ(first_hash({8 << 20, 4 << 20}), first_hash({8 << 20}));
    EXPECT_NE(first_hash({64, 8192}), first_hash({64}));
    EXPECT_NE(first_hash({64, 8192}), first_hash({64, 8192, 2}));
}

TEST(Plan, DefaultBlocksFollowTheLinkAndLeaveRoomOnASharedGpu) {
    EXPECT_LT(peer_default_blocks(LINK_PCIE, 90, 132), peer_default_blocks(LINK_NVLINK, 90, 132));
    EXPECT_LT(peer_default_blocks(LINK_NVLINK, 90, 132),
              peer_default_blocks(LINK_NVLINK, 100, 132));
    EXPECT_EQ(peer_default_blocks(LINK_SAME_GPU, 90, 132 / 2), 32U);
    EXPECT_EQ(peer_default_blocks(LINK_SAME_GPU, 90, 132 / 4), 16U);
}

} // namespace
