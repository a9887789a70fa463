// Setting up the PCIe paths over a link that is faulty, or with too little memory.
#include <redop/interpose.h>

#include "simulator/team.h"
#include "support/sandbox.h"

using samples::refused;

namespace {

constexpr int RANKS = 3;

// With no fused path to be had, every rank is refused, and this gives the reason.
testing::AssertionResult all_decline(const char *words) {
    use_the_simulator();
    std::vector<simulator::Member> members = simulator::make_members(RANKS);
    redop_comm_t comms[RANKS] = {};
    redop_group_start();
    for (int r = 0; r < RANKS; r++)
        redop_comm_create_nccl_with(&comms[r], reinterpret_cast<ncclComm *>(&members[r]),
                                    REDOP_COMM_FUSED_ONLY);
    testing::AssertionResult result = refused(redop_group_end(), REDOP_UNSUPPORTED, words);
    simulator::host_link = {};
    for (redop_comm_t comm : comms)
        if (comm && redop_comm_destroy(comm) == REDOP_OK)
            result = testing::AssertionFailure() << "a rank has a communicator";
    return result;
}

TEST(Special, TheSelfCheckCatchesALinkThatDropsOrReordersWrites) {
    use_suite_settings();
    const sandbox::Setting no_peer("NCCL_P2P_DISABLE", "1");
    const uint64_t for_ever = UINT64_MAX / 2, past_a_flag = 1000000;
    for (uint64_t nanoseconds : {for_ever, past_a_flag}) {
        simulator::host_link = {SIZE_MAX, 20011, nanoseconds};
        EXPECT_TRUE(all_decline("a test sum over host memory came out wrong"));
    }
}

TEST(Special, AllRanksDeclineHostMemoryThatOneCannotHave) {
    use_suite_settings();
    const sandbox::Setting no_peer("NCCL_P2P_DISABLE", "1");
    simulator::host_link.most_pinned = RANKS - 1;
    EXPECT_TRUE(all_decline("cuMemHostRegister"));
    const sandbox::Setting limit("REDOP_PINNED_MEMORY", "8M"); // Each rank's part is about 2 MiB.
    {
        const Team first(RANKS);
        EXPECT_TRUE(all_decline("REDOP_PINNED_MEMORY has no room"));
    }
    EXPECT_EQ(sandbox::read("/proc/self/maps").find("redop-pinned"), std::string::npos);
    const Team in_its_place(RANKS);
}

TEST(Special, ByDefaultTheGpuFoldsModestCalls) {
    use_suite_settings();
    const sandbox::Setting no_peer("NCCL_P2P_DISABLE", "1"), measured("REDOP_CPU_FOLD", "auto");
    Team team(RANKS);
    const oracle::Op op = {"sum", REDOP_F32};
    Trial trial = {op, samples::sources(op, RANKS, 509, 1), Collective::allreduce, Path::large};
    trial.count = 100000; // This is too few for the CPU, whichever was quicker.
    team.run(trial);
}

} // namespace
