// What needs no GPU of following NCCL: its settings and configs, set-up's messages, and pointers.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <deque>
#include <map>
#include <thread>

#include "support/sandbox.h"

extern "C" {
#include "base/util.h"
#include "cuda/device.h"
#include "nccl/config.h"
#include "nccl/gather.h"
#include "nccl/settings.h"
#include "team/sockets.h"
}

namespace {

nccl_config_t config_of_2_32() {
    nccl_config_t config;
    std::fill_n(reinterpret_cast<int *>(&config), sizeof config / sizeof(int), INT_MIN);
    config.size = offsetof(nccl_config_t, later) + 4 * sizeof(int);
    config.net_name = config.comm_name = nullptr;
    return config;
}

TEST(NcclRules, ASettingBeatsTheConfigWhichBeatsTheDefault) {
    nccl_config_t config = config_of_2_32();
    nccl_rules_t rules = nccl_rules(&config);
    EXPECT_TRUE(rules.blocking && rules.mixes_graphs && rules.sync_domain == 1);
    EXPECT_FALSE(rules.max_ctas || rules.orders_launches || rules.may_share ||
                 rules.restricts_collectives || rules.checks_pointers || rules.forbids_direct);
    EXPECT_TRUE(nccl_rules(nullptr).may_share);

    config.max_ctas = 3;
    config.blocking = config.graph_usage = 0;
    config.launch_order = config.split_share = 1;
    rules = nccl_rules(&config);
    EXPECT_TRUE(rules.max_ctas == 3 && rules.orders_launches && rules.may_share);
    EXPECT_FALSE(rules.blocking || rules.mixes_graphs);

    nccl_config_t older = config;
    older.size = offsetof(nccl_config_t, graph_usage);
    EXPECT_TRUE(nccl_rules(&older).mixes_graphs && !nccl_rules(&older).orders_launches);

    const sandbox::Setting settings[] = {{"NCCL_MAX_CTAS", "0x100"},
                                         {"NCCL_COMM_BLOCKING", "1"},
                                         {"NCCL_GRAPH_MIXING_SUPPORT", "1"},
                                         {"NCCL_LAUNCH_ORDER_IMPLICIT", "0"},
                                         {"NCCL_MEM_SYNC_DOMAIN", "0"},
                                         {"NCCL_PROTO", "^LL128"},
                                         {"NCCL_CHECK_MODE", "debug_local"},
                                         {"NCCL_P2P_DIRECT_DISABLE", "1"},
                                         {"NCCL_COMM_SPLIT_SHARE_RESOURCES", "0"}};
    rules = nccl_rules(&config);
    EXPECT_TRUE(rules.max_ctas == 64 && rules.blocking && rules.mixes_graphs &&
                rules.restricts_collectives && rules.checks_pointers && rules.forbids_direct);
    EXPECT_FALSE(rules.orders_launches || rules.sync_domain || rules.may_share);
}

TEST(NcclRules, ALimitOnChannelsLimitsBlocks) {
    nccl_config_t config = config_of_2_32();
    sandbox::Setting rings("NCCL_MAX_NRINGS", "0");
    EXPECT_EQ(nccl_rules(&config).max_ctas, 1);
    sandbox::Setting channels("NCCL_MAX_NCHANNELS", "6");
    EXPECT_EQ(nccl_rules(&config).max_ctas, 6);
    config.max_ctas = 8;
    EXPECT_EQ(nccl_rules(&config).max_ctas, 6);
    config.max_ctas = 3;
    EXPECT_EQ(nccl_rules(&config).max_ctas, 3);
}

TEST(NcclRules, ChannelsThatPinAnAlgorithmLimitNothing) {
    sandbox::Setting channels("NCCL_MAX_NCHANNELS", "1"), algorithm("NCCL_ALGO", "allreduce:tree");
    nccl_config_t config = config_of_2_32();
    EXPECT_EQ(nccl_rules(&config).max_ctas, 0);
    config.max_ctas = 8;
    EXPECT_EQ(nccl_rules(&config).max_ctas, 8);
}

// A process follows a plugin for good, so this runs in a child.
TEST(NcclRules, APluginThatNcclHasLoadedReplacesTheEnvironment) {
    const auto limits = [] {
        setenv("NCCL_ENV_PLUGIN", ENV_PLUGIN, 1);
        setenv("NCCL_MAX_NCHANNELS", "3", 1);
        for (int loaded = 0; loaded < 2; loaded++) {
            dlopen(loaded ? ENV_PLUGIN : nullptr, RTLD_NOW);
            nccl_settings_follow_plugin();
            fprintf(stderr, "limit %d;", nccl_rules(nullptr).max_ctas);
        }
        _exit(0);
    };
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(limits(), testing::ExitedWithCode(0), "limit 3;limit 5;");
}

TEST(NcclRules, APrivateCommunicatorKeepsTheNetworkAndSharesNothing) {
    kept_config_t kept;
    {
        const std::string name = "a network with a long name";
        nccl_config_t config = config_of_2_32();
        config.net_name = name.c_str();
        config.traffic_class = 5;
        config.max_ctas = config.split_share = 1;
        config.blocking = 0;
        nccl_keep_config(&kept, &config);
    }
    const nccl_config_t own = nccl_private_config(&kept.config, 0);
    EXPECT_STREQ(own.net_name, "a network with a long name");
    EXPECT_TRUE(own.traffic_class == 5 && own.max_ctas == 1 && own.blocking && !own.split_share);
    EXPECT_EQ(nccl_private_config(&kept.config, 8).max_ctas, 8);
}

// Messages match first in, first out. A communicator here is its rank.
TEST(NcclRules, TheGatherBySendsDeliversEveryRecordAtAnyRankCount) {
    using Pair = std::pair<int, int>;
    static std::map<Pair, std::deque<std::string>> sent;
    static std::vector<std::tuple<Pair, void *, size_t>> receives;
    const nccl_api_t before = nccl;
    nccl.Send = [](const void *from, size_t bytes, int, int to, nccl_comm_t rank, redop_stream_t) {
        sent[{*reinterpret_cast<int *>(rank), to}].emplace_back(static_cast<const char *>(from),
                                                                bytes);
        return 0;
    };
    nccl.Recv = [](void *to, size_t bytes, int, int from, nccl_comm_t rank, redop_stream_t) {
        receives.emplace_back(Pair{from, *reinterpret_cast<int *>(rank)}, to, bytes);
        return 0;
    };
    for (int ranks = 1; ranks <= 70; ranks++) {
        std::vector<int> all(ranks);
        std::vector<std::vector<int>> records(ranks, std::vector<int>(ranks, -1));
        for (int r = 0; r < ranks; r++)
            records[r][r] = all[r] = r;
        for (size_t step = 0; step < gather_steps(ranks); step++) {
            for (int r = 0; r < ranks; r++) {
                gather_t gather = {
                    reinterpret_cast<nccl_comm_t>(&all[r]),      nullptr,    r, ranks,
                    reinterpret_cast<char *>(records[r].data()), sizeof(int)};
                ASSERT_EQ(gather_post(&gather, step), 0);
            }
            for (auto [pair, to, bytes] : std::exchange(receives, {})) {
                ASSERT_TRUE(!sent[pair].empty() && sent[pair].front().size() == bytes);
                memcpy(to, sent[pair].front().data(), bytes);
                sent[pair].pop_front();
            }
        }
        EXPECT_EQ(records, std::vector<std::vector<int>>(ranks, all)) << ranks << " ranks";
    }
    nccl = before;
}

class Sockets : public testing::Test {
protected:
    std::vector<sockets_t> team{MAX_PEERS};

    void SetUp() override {
        const uint64_t base = uint64_t{static_cast<unsigned>(getpid())} << 32;
        for (int r = 0; r < MAX_PEERS; r++) {
            ASSERT_EQ(sockets_open(&team[r], base + r), REDOP_OK) << redop_last_error();
            team[r].rank = r;
            team[r].ranks = MAX_PEERS;
            team[r].secret = 77;
            for (int peer = 0; peer < MAX_PEERS; peer++)
                team[r].names[peer] = base + peer;
        }
    }
    void TearDown() override {
        for (sockets_t &sockets : team)
            sockets_close(&sockets);
    }
    redop_status_t exchange(int rank, uint32_t number, verdict_t *verdicts, int *descriptors,
                            double seconds) {
        verdicts[rank] = {number, rank + 100 * static_cast<int>(number), {}};
        return sockets_exchange(&team[rank], verdicts, descriptors,
                                {seconds_now() + seconds, nullptr});
    }
};

// Each rank passes on a file whose size is its rank.
TEST_F(Sockets, CarryRecordsAndDescriptorsWhileRanksRunAhead) {
    sandbox::in_parallel(
        MAX_PEERS,
        [&](size_t me) {
            const int rank = static_cast<int>(me);
            FILE *own = tmpfile();
            ASSERT_EQ(ftruncate(fileno(own), rank), 0);
            for (uint32_t number = 1; number <= 30; number++) {
                verdict_t verdicts[MAX_PEERS];
                int descriptors[MAX_PEERS];
                descriptors[rank] = fileno(own);
                ASSERT_EQ(exchange(rank, number, verdicts, number % 3 ? nullptr : descriptors, 20),
                          REDOP_OK);
                for (int r = 0; r < MAX_PEERS; r++) {
                    EXPECT_EQ(verdicts[r].status, r + 100 * static_cast<int>(number));
                    if (number % 3 == 0 && r != rank) {
                        EXPECT_EQ(lseek(descriptors[r], 0, SEEK_END), r);
                        close(descriptors[r]);
                    }
                }
            }
            fclose(own);
        },
        MAX_PEERS);
}

TEST_F(Sockets, NameARankThatIsLateOrGoneAndIgnoreStrangers) {
    verdict_t verdicts[MAX_PEERS];
    team[0].ranks = team[1].ranks = 2;
    team[1].secret++;
    EXPECT_EQ(exchange(1, 1, verdicts, nullptr, 0.01), REDOP_TIMED_OUT);
    EXPECT_EQ(exchange(0, 1, verdicts, nullptr, 0.01), REDOP_TIMED_OUT);
    EXPECT_NE(strstr(redop_last_error(), "rank 1 did not join"), nullptr);
    sockets_close(&team[5]);
    EXPECT_EQ(exchange(4, 1, verdicts, nullptr, 20), REDOP_UNSUPPORTED);
    EXPECT_NE(strstr(redop_last_error(), "socket of rank 5"), nullptr);
}

// A described machine: GPU 0 is current, and any pointer is to a gigabyte on GPU 1.
TEST(Pointers, MemoryOfAGpuThatCannotBeReachedIsRefused) {
    static bool has_peer_access, is_managed;
    const gpu_driver_t before = cu;
    cu.PointerGetAttribute = [](void *answer, int attribute, const void *pointer) -> int {
        if (attribute == GPU_POINTER_AS_SEEN && !has_peer_access)
            return GPU_INVALID_VALUE;
        if (attribute == GPU_POINTER_AS_SEEN || attribute == GPU_POINTER_START)
            *static_cast<const void **>(answer) = pointer;
        else if (attribute == GPU_POINTER_SIZE)
            *static_cast<size_t *>(answer) = size_t{1} << 30;
        else
            *static_cast<int *>(answer) = attribute == GPU_POINTER_KIND         ? GPU_MEMORY_DEVICE
                                          : attribute == GPU_POINTER_IS_MANAGED ? is_managed
                                          : attribute == GPU_POINTER_ACCESS ? 3 * has_peer_access
                                                                            : 1;
        return 0;
    };
    cu.PointerGetAttributes = [](unsigned count, int *wanted, void **answers, const void *pointer) {
        for (unsigned i = 0; i < count; i++)
            cu.PointerGetAttribute(answers[i], wanted[i], pointer);
        return 0;
    };
    device_t device = {};
    auto check = [&] { return check_device_buffer(&device, &device, 64, nullptr, "the buffer"); };
    for (bool reads_pageable : {false, true}) {
        device.reads_pageable = reads_pageable;
        EXPECT_EQ(check(), REDOP_INVALID);
        EXPECT_NE(strstr(redop_last_error(), "GPU 1, which GPU 0 cannot reach"), nullptr);
    }
    is_managed = true;
    EXPECT_EQ(check(), REDOP_OK);
    is_managed = false;
    has_peer_access = true;
    EXPECT_EQ(check(), REDOP_OK);
    cu = before;
}

// Of a reserved range, only the first mapping exists.
TEST(Pointers, CudaIsAskedOnceForTheBuffersOfOneMapping) {
    static std::array<char, 4096> reserved;
    static constexpr size_t mapped = 1024;
    static int questions;
    const gpu_driver_t before = cu;
    cu.StreamGetCaptureInfo = [](auto...) -> int { return GPU_INVALID_VALUE; };
    cu.PointerGetAttributes = [](unsigned count, int *wanted, void **answers, const void *pointer) {
        questions++;
        for (unsigned i = 0; i < count && pointer < &reserved[mapped]; i++) {
            if (wanted[i] == GPU_POINTER_START || wanted[i] == GPU_POINTER_MAPPING)
                *static_cast<void **>(answers[i]) = reserved.data();
            else if (wanted[i] == GPU_POINTER_SIZE || wanted[i] == GPU_POINTER_MAPPING_SIZE)
                *static_cast<size_t *>(answers[i]) =
                    wanted[i] == GPU_POINTER_SIZE ? reserved.size() : mapped;
            else
                *static_cast<int *>(answers[i]) =
                    wanted[i] == GPU_POINTER_KIND ? GPU_MEMORY_DEVICE : 0;
        }
        return 0;
    };
    const device_t device = {};
    mapped_range_t last = {};
    auto check = [&](size_t at) {
        return check_device_buffer_near(&last, &device, &reserved[at], 64, nullptr, "the buffer");
    };
    for (size_t at : {size_t{512}, size_t{0}, mapped - 64})
        EXPECT_EQ(check(at), REDOP_OK);
    EXPECT_EQ(questions, 1);
    EXPECT_EQ(check(mapped), REDOP_INVALID);
    cu = before;
}

} // namespace
