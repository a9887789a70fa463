// The choice of peer memory, on described machines.
#include <gtest/gtest.h>

#include "answer.h"
#include "support/sandbox.h"

namespace {

pci_address_t address_of(int gpu) { return 0x1000 + 0x100 * gpu; }

// GPU i sits under switch i / per_switch (or none, for 0), and on socket i / per_socket.
Ranks pcie(int gpus, int per_switch, int per_socket) {
    Ranks ranks(gpus);
    for (int i = 0; i < gpus; i++) {
        ranks[i].gpu = address_of(i);
        ranks[i].switches[0] = per_switch ? 0x100 + i / per_switch : 0;
        ranks[i].numa_node = i / per_socket;
        ranks[i].has_nvml = true;
        ranks[i].p2p_level = DISTANCE_DEFAULT;
    }
    return ranks;
}

template <class Change>
Ranks each(Ranks ranks, Change change) {
    for (topology_t &rank : ranks)
        change(rank);
    return ranks;
}

Ranks pick(const Ranks &ranks, const std::vector<int> &which) {
    Ranks picked;
    for (int rank : which)
        picked.push_back(ranks[rank]);
    return picked;
}

// GPU i has an NVLink to GPU i ^ mask, for each mask.
Ranks linked(Ranks ranks, const std::vector<int> &masks) {
    for (int i = 0; i < (int)ranks.size(); i++)
        for (int mask : masks)
            pci_list_add(ranks[i].nvlink_gpus, MAX_NVLINK_GPUS, address_of(i ^ mask));
    return ranks;
}

Ranks on_amd(const Ranks &ranks) {
    return each(ranks, [](topology_t &rank) { rank.amd_cpu = true; });
}

Ranks at_level(const Ranks &ranks, const char *level) {
    return each(ranks, [&](topology_t &rank) { rank.p2p_level = p2p_level_parse(level); });
}

const Ranks nvswitch = each(pcie(8, 2, 4), [](topology_t &rank) { rank.has_nvswitch = true; });
const Ranks nvlink_pairs = linked(pcie(4, 0, 4), {1});
const Ranks cube_mesh = linked(pcie(8, 2, 4), {1, 2, 3, 4});
const Ranks one_switch = pcie(4, 4, 4);
const Ranks switch_tree = each(pcie(4, 2, 4), [](topology_t &rank) { rank.switches[1] = 0x80; });
const Ranks one_socket = pcie(4, 0, 4);
const Ranks two_sockets = pcie(4, 2, 2);
const Ranks one_gpu = pick(one_socket, {0, 0, 0});
const Ranks no_access = each(one_switch, [](topology_t &rank) {
    for (int i = 0; i < 4; i++)
        if (address_of(i) != rank.gpu)
            pci_list_add(rank.no_access, MAX_OTHER_GPUS, address_of(i));
});

} // namespace

static_assert(sizeof(topology_t) <= 248, "a record fits one agreement");

TEST(Topology, EveryMachineUnderEveryLevel) {
    const char *const levels[] = {nullptr, "LOC", "NVL", "NVB", "PIX", "PXB", "PHB", "SYS", "0",
                                  "1",     "2",   "3",   "4",   "99",  "",    "sys", "-1"};
    const std::tuple<const char *, Ranks, std::string> machines[] = {
        // One letter for each level above: the default, seven names, six numbers, and three values
        // that NCCL ignores.
        {"NVSwitch", nvswitch, "y .yyyyyy .yyyyy yyy"},
        {"NVLink pairs", nvlink_pairs, ". .....yy ...yyy ..."},
        {"one NVLink pair", pick(nvlink_pairs, {2, 3}), "y .yyyyyy .yyyyy yyy"},
        {"cube mesh", cube_mesh, ". ....... ...... ..."},
        {"one face of the cube", pick(cube_mesh, {4, 5, 6, 7}), "y .yyyyyy .yyyyy yyy"},
        {"one PCIe switch", one_switch, "y ...yyyy .yyyyy yyy"},
        {"a tree of switches", switch_tree, "y ....yyy ..yyyy yyy"},
        {"one socket", one_socket, ". .....yy ...yyy ..."},
        {"two sockets", two_sockets, ". ......y ....yy ..."},
        {"two GPUs on Intel", pick(two_sockets, {0, 2}), ". ......y ....yy ..."},
        {"two GPUs on AMD", on_amd(pick(two_sockets, {0, 2})), "y ......y ....yy yyy"},
        {"two shared GPUs on AMD", on_amd(pick(two_sockets, {0, 2, 0, 2})), "y ......y ....yy yyy"},
        {"three GPUs on AMD", on_amd(pick(two_sockets, {0, 1, 2})), ". ......y ....yy ..."},
        {"no peer access", no_access, ". ....... ...... ..."},
        {"one GPU", one_gpu, "y .yyyyyy .yyyyy yyy"},
        {"one GPU without peer access", pick(no_access, {1, 1}), "y .yyyyyy .yyyyy yyy"},
    };
    for (const auto &[name, ranks, expected] : machines) {
        std::string found;
        for (const char *level : levels) {
            if (expected[found.size()] == ' ')
                found += ' ';
            found += answer(at_level(ranks, level)) == "yes" ? 'y' : '.';
            Ranks disabled = at_level(ranks, level);
            disabled[1].p2p_disabled = true;
            EXPECT_EQ(answer(disabled), "NCCL_P2P_DISABLE is 1 on rank 1") << name;
        }
        EXPECT_EQ(found, expected) << name;
    }
}

TEST(Topology, TheReasonNamesTheRanksAndTheLink) {
    EXPECT_EQ(answer(nvlink_pairs),
              "the GPUs of rank 0 and rank 2 are joined through the CPU's PCIe "
              "host bridge (PHB), and NCCL_P2P_LEVEL is PXB by default");
    EXPECT_ANSWER(at_level(two_sockets, "3"), "NUMA nodes (SYS), and NCCL_P2P_LEVEL is PHB");
    EXPECT_ANSWER(at_level(switch_tree, "PIX"), "several PCIe switches (PXB)");
    EXPECT_ANSWER(at_level(one_switch, "NVL"), "one PCIe switch (PIX)");
    EXPECT_ANSWER(at_level(one_gpu, "0"), "NCCL_P2P_LEVEL is LOC on rank 0");
    EXPECT_ANSWER(no_access, "NVML reports no peer access between the GPUs of rank 0 and rank 1");
    EXPECT_ANSWER(cube_mesh, "between rank 0 and rank 5 through the GPU of rank 1 (NVB)");
}

TEST(Topology, PairsWithPeerAccessAreCountedAsNcclWould) {
    const Ranks disabled = each(nvswitch, [](topology_t &rank) { rank.p2p_disabled = true; });
    const Ranks unknown = each(one_socket, [](topology_t &rank) { rank.has_nvml = false; });
    const std::pair<Ranks, pairs_t> machines[] = {{nvswitch, EVERY_PAIR},
                                                  {cube_mesh, EVERY_PAIR},
                                                  {one_switch, EVERY_PAIR},
                                                  {one_gpu, EVERY_PAIR},
                                                  {unknown, EVERY_PAIR},
                                                  {nvlink_pairs, SOME_PAIRS},
                                                  {two_sockets, SOME_PAIRS},
                                                  {one_socket, NO_PAIR},
                                                  {no_access, NO_PAIR},
                                                  {disabled, NO_PAIR},
                                                  {pick(one_socket, {0, 0, 1}), NO_PAIR},
                                                  {at_level(one_gpu, "LOC"), NO_PAIR}};
    for (const auto &machine : machines) {
        const auto &[ranks, expected] = machine;
        EXPECT_EQ(topology_pairs_with_peer_access(ranks.data(), (int)ranks.size()), expected)
            << "machine " << &machine - machines;
    }
}

TEST(Topology, HostMemoryFollowsNcclsConditions) {
    Ranks ranks = no_access;
    EXPECT_EQ(topology_allows_host_memory(ranks.data(), 4), REDOP_OK);
    ranks[3].container = 1;
    EXPECT_EQ(topology_allows_host_memory(ranks.data(), 4), REDOP_UNSUPPORTED);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "keeps rank 0 and rank 3 apart", redop_last_error());
    ranks[2].shm_disabled = true;
    EXPECT_EQ(topology_allows_host_memory(ranks.data(), 3), REDOP_UNSUPPORTED);
    EXPECT_STREQ(redop_last_error(), "NCCL_SHM_DISABLE is 1 on rank 2");
}

TEST(Topology, OneStrictRankDecidesForAll) {
    for (int strict = 0; strict < 4; strict++) {
        Ranks ranks = at_level(one_socket, "SYS");
        ranks[strict].p2p_level = DISTANCE_DEFAULT;
        EXPECT_ANSWER(ranks, "PXB by default");
        ranks = nvswitch;
        ranks[strict].no_access[0] = address_of(7);
        EXPECT_ANSWER(ranks, "no peer access");
        EXPECT_ANSWER(pick(ranks, {0, 1, 2, 3}), "yes");
        ranks = nvswitch;
        ranks[strict].has_nvswitch = false;
        EXPECT_ANSWER(ranks, "PXB by default");
    }
}

TEST(Topology, NvmlIsNeededUnlessItsWordIsIgnored) {
    auto ignoring = [](topology_t &rank) { rank.ignores_access = true; };
    Ranks blind = each(one_switch, [](topology_t &rank) { rank.has_nvml = false; });
    EXPECT_ANSWER(blind, "rank 0 cannot ask NVML");
    EXPECT_ANSWER(pick(blind, {2, 2}), "yes");
    EXPECT_ANSWER(each(blind, ignoring), "yes");
    EXPECT_ANSWER(each(no_access, ignoring), "yes");
    EXPECT_ANSWER(at_level(each(no_access, ignoring), "NVL"), "one PCIe switch");
}

TEST(Topology, OnlyAGpuOfTheCommunicatorRelays) {
    EXPECT_ANSWER(at_level(pick(cube_mesh, {0, 5}), "SYS"), "yes");
    Ranks direct = each(cube_mesh, [](topology_t &rank) { rank.nvb_disabled = true; });
    EXPECT_ANSWER(direct, "NUMA nodes");
    EXPECT_ANSWER(at_level(direct, "SYS"), "yes");
}

TEST(Topology, ContainersThatNcclKeepsApartShareOnlyTheirOwnGpu) {
    Ranks apart = nvswitch, sharing = one_gpu;
    apart[3].container = sharing[1].container = 1;
    EXPECT_ANSWER(apart, "NCCL keeps rank 0 and rank 3 apart");
    EXPECT_ANSWER(sharing, "yes");
}

TEST(NcclSettings, IntegersAreReadAsNcclReadsThem) {
    const std::pair<const char *, int64_t> cases[] = {
        {"1", 1},    {" 12 ", 12}, {"0x10", 16},
        {"020", 16}, {"-2", -2},   {"4M", 4},
        {"true", 0}, {"", 7},      {"99999999999999999999", 7}};
    EXPECT_EQ(nccl_setting_integer("NCCL_MADE_UP", 7), 7);
    EXPECT_STREQ(nccl_setting_text("NCCL_MADE_UP"), nullptr);
    for (auto [text, value] : cases) {
        sandbox::Setting setting("NCCL_MADE_UP", text);
        EXPECT_EQ(nccl_setting_integer("NCCL_MADE_UP", 7), value) << text;
        EXPECT_STREQ(nccl_setting_text("NCCL_MADE_UP"), text);
    }
}

TEST(Topology, ATeamsLinkIsItsSlowest) {
    auto link = [](const Ranks &ranks) { return topology_link(ranks.data(), (int)ranks.size()); };
    EXPECT_EQ(link(one_gpu), LINK_SAME_GPU);
    EXPECT_EQ(link(nvswitch), LINK_NVLINK);
    EXPECT_EQ(link(pick(nvlink_pairs, {2, 2, 3})), LINK_NVLINK);
    EXPECT_EQ(link(nvlink_pairs), LINK_PCIE);
    EXPECT_EQ(link(one_switch), LINK_PCIE);
}
