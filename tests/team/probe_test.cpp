// The probe, against a mock NVML and a made-up sysfs.
#include <gtest/gtest.h>

#include "answer.h"
#include "support/sandbox.h"

extern "C" {
#include "mock_nvml.h"
#include "team/nvml.h"
}

namespace {

namespace fs = std::filesystem;

class Probe : public testing::Test {
protected:
    void SetUp() override {
        mock_nvml = {};
        for (const char *name : {"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_TOPO_FILE",
                                 "NCCL_IGNORE_DISABLED_P2P", "NCCL_NVB_DISABLE"})
            unsetenv(name);
        fs::create_directories(root.path() / "sys/bus/pci/devices");
        // GPUs 0 and 1 share a switch, which shares another with GPU 2. GPU 3 hangs from the same
        // CPU, and GPU 4 from the other.
        const std::string outer = "pci0000:00/0000:00:01.0/0000:01:00.0";
        const std::string inner = outer + "/0000:02:00.0/0000:03:00.0";
        add_device(outer, "0x060400", 0);
        add_gpu(0, inner + "/0000:04:00.0/0000:0a:00.0", 0);
        add_gpu(1, inner + "/0000:04:08.0/0000:0b:00.0", 0);
        add_gpu(2, outer + "/0000:02:08.0/0000:0c:00.0", 0);
        add_gpu(3, "pci0000:00/0000:00:02.0/0000:3b:00.0", 0);
        add_gpu(4, "pci0001:80/0001:80:02.0/0001:af:00.0", 1);
    }

    void TearDown() override { EXPECT_EQ(mock_nvml.users, 0); }

    void write(const std::string &name, const std::string &text) {
        fs::create_directories((root.path() / name).parent_path());
        root.write(name, text);
    }

    void add_device(const std::string &path, const std::string &pci_class, int numa_node) {
        const std::string folder = "sys/devices/" + path;
        write(folder + "/class", pci_class + "\n");
        write(folder + "/numa_node", std::to_string(numa_node) + "\n");
        fs::create_symlink("../../../devices/" + path,
                           root.path() / "sys/bus/pci/devices" / fs::path(path).filename());
    }

    // CUDA and NVML spell addresses in capitals, and sysfs does not.
    void add_gpu(int gpu, const std::string &path, int numa_node) {
        add_device(path, "0x030200", numa_node);
        char *address = mock_nvml.gpus[gpu].address;
        for (char c : fs::path(path).filename().string())
            *address++ = (char)toupper(c);
    }

    static void add_nvlink(int gpu, int link, const char *end) {
        auto &added = mock_nvml.gpus[gpu].links[link];
        snprintf(added.end, sizeof added.end, "%s", end);
        added.carries_p2p = added.is_up = true;
    }

    Ranks probe(const std::vector<int> &gpus) {
        Ranks ranks;
        for (int gpu : gpus)
            machine_probe(&ranks.emplace_back(), mock_nvml.gpus[gpu].address, root.path().c_str());
        return ranks;
    }

    // The nearest level at which two GPUs may use peer memory.
    std::string distance(int a, int b) {
        for (const char *level : {"NVL", "PIX", "PXB", "PHB", "SYS"}) {
            sandbox::Setting setting("NCCL_P2P_LEVEL", level);
            if (answer(probe({a, b})) == "yes")
                return level;
        }
        return "none";
    }

    sandbox::Folder root;
};

} // namespace

TEST(Nvml, ConstantsAndStructsMatchTheHeader) {
#define SAME(ours, theirs, value) EXPECT_EQ((int)(ours), (int)(theirs)) << #theirs;
    NVML_CONSTANTS(SAME)
    EXPECT_EQ(sizeof(nvml_pci_t), sizeof(nvmlPciInfo_t));
    EXPECT_EQ(offsetof(nvml_pci_t, address), offsetof(nvmlPciInfo_t, busId));
    EXPECT_EQ(sizeof(nvml_field_t), sizeof(nvmlFieldValue_t));
    EXPECT_EQ(offsetof(nvml_field_t, scope), offsetof(nvmlFieldValue_t, scopeId));
    EXPECT_EQ(offsetof(nvml_field_t, result), offsetof(nvmlFieldValue_t, nvmlReturn));
    EXPECT_EQ(offsetof(nvml_field_t, value), offsetof(nvmlFieldValue_t, value));
}

TEST_F(Probe, FollowsThePcieTree) {
    EXPECT_EQ(distance(0, 1), "PIX");
    EXPECT_EQ(distance(0, 2), "PXB");
    EXPECT_EQ(distance(2, 3), "PHB");
    EXPECT_EQ(distance(3, 4), "SYS");
    EXPECT_EQ(distance(0, 4), "SYS");
    fs::remove_all(root.path() / "sys");
    EXPECT_EQ(distance(0, 1), "PHB");
}

TEST_F(Probe, CountsOnlyNvlinksThatAreUpAndCarryPeerTraffic) {
    for (bool is_hopper : {false, true}) {
        mock_nvml.is_hopper = is_hopper;
        add_nvlink(3, 17, mock_nvml.gpus[4].address);
        add_nvlink(4, 0, mock_nvml.gpus[3].address);
        add_nvlink(2, 0, mock_nvml.gpus[0].address);
        EXPECT_EQ(distance(3, 4), "NVL");
        EXPECT_EQ(distance(2, 4), "SYS");
        mock_nvml.gpus[3].links[17].is_up = false;
        EXPECT_EQ(distance(3, 4), "SYS");
        mock_nvml.gpus[3].links[17].is_up = true;
        mock_nvml.gpus[3].links[17].carries_p2p = false;
        EXPECT_EQ(distance(3, 4), "SYS");
    }
}

TEST_F(Probe, KnowsAnNvswitchEvenIfAVirtualMachineHidesIt) {
    add_device("pci0000:c0/0000:c5:00.0", "0x068000", 0);
    add_device("pci0000:c0/0000:c6:00.0", "0x068001", 0);
    add_nvlink(0, 0, "0000:C5:00.0");
    add_nvlink(1, 0, "FFFFFFFF:FF:FF.0");
    add_nvlink(3, 0, "0000:C6:00.0"); // a CPU
    add_nvlink(4, 0, "");
    EXPECT_EQ(distance(0, 1), "NVL");
    EXPECT_EQ(distance(0, 4), "NVL");
    EXPECT_EQ(distance(0, 3), "PHB");
}

TEST_F(Probe, PeerAccessNeedsReadsAndWrites) {
    mock_nvml.gpus[0].cannot_read[1] = mock_nvml.gpus[2].cannot_write[0] = true;
    EXPECT_ANSWER(probe({0, 1}), "no peer access");
    EXPECT_ANSWER(probe({0, 2}), "no peer access");
    EXPECT_ANSWER(probe({1, 2}), "yes");
    for (auto [value, words] : {std::pair{"1", "no peer access"}, {"2", "yes"}}) {
        sandbox::Setting setting("NCCL_IGNORE_DISABLED_P2P", value);
        EXPECT_ANSWER(probe({0, 1, 2}), words);
    }
}

TEST_F(Probe, RanksMaySeeOnlyTheirOwnGpu) {
    add_nvlink(3, 0, mock_nvml.gpus[4].address);
    add_nvlink(4, 0, mock_nvml.gpus[3].address);
    auto alone = [&](int gpu) {
        for (auto &other : mock_nvml.gpus)
            other.hidden = &other != &mock_nvml.gpus[gpu];
        return probe({gpu})[0];
    };
    EXPECT_ANSWER(Ranks({alone(3), alone(4)}), "yes");
    EXPECT_ANSWER(Ranks({alone(0), alone(1)}), "yes");
    EXPECT_ANSWER(Ranks({alone(0), alone(4)}), "NUMA nodes");
}

TEST_F(Probe, NvmlMayFailOrNotKnowTheGpu) {
    mock_nvml.gpus[1].hidden = true;
    EXPECT_ANSWER(probe({0, 1}), "rank 1 cannot ask NVML");
    mock_nvml.fails_to_start = true;
    EXPECT_ANSWER(probe({0, 1}), "rank 0 cannot ask NVML");
    EXPECT_ANSWER(probe({0, 0}), "yes");
}

TEST_F(Probe, KnowsAnAmdCpu) {
    write("proc/cpuinfo", "processor\t: 0\nvendor_id\t: GenuineIntel\n");
    EXPECT_ANSWER(probe({3, 4}), "by default");
    write("proc/cpuinfo", "processor\t: 0\nvendor_id\t: AuthenticAMD\n");
    EXPECT_ANSWER(probe({3, 4}), "yes");
}

TEST_F(Probe, ReadsNcclsSettings) {
    for (auto [value, disabled] :
         {std::pair{"1", true}, {"0x1", true}, {"0", false}, {"2", false}}) {
        sandbox::Setting setting("NCCL_P2P_DISABLE", value);
        EXPECT_EQ(probe({0})[0].p2p_disabled, disabled) << value;
    }
    topology_t before = probe({0})[0];
    sandbox::Setting host("NCCL_HOSTID", "elsewhere"), relays("NCCL_NVB_DISABLE", "1");
    topology_t after = probe({1})[0];
    EXPECT_TRUE(after.nvb_disabled && !before.nvb_disabled);
    EXPECT_ANSWER(Ranks({before, after}), "apart");
}

TEST_F(Probe, AnotherDevShmIsAnotherContainer) {
    write("dev/shm/file", "");
    topology_t first = probe({0})[0];
    fs::remove_all(root.path() / "dev/shm");
    fs::create_symlink("/proc", root.path() / "dev/shm"); // any other file system
    EXPECT_ANSWER(Ranks({first, probe({1})[0]}), "apart");
}

TEST_F(Probe, BelievesTheTopologyFileFirst) {
    const std::string text = R"(<system version="1">
  <!-- <pci busid="0000:0c:00.0"/> -->
  <cpu numaid="0" arch="x86_64" vendor="AuthenticAMD">
    <pci busid="ffff:ff:02.0" class="0x060400"> <pci busid="0000:50:00.0" class="0x020000"/> </pci>
    <pci busid="ffff:ff:01.0" class="0x060400">
      <pci busid="0000:3b:00.0" class="0x030200"/>
      <pci class='0x030200' busid='0001:af:00.0'>
        <gpu dev="4"> <nvlink target="0000:0b:00.0" count="2" tclass="0x030200"/> </gpu>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="7">
    <pci busid="0000:03:00.0" class="0x060400"></pci>
    <pci busid="0000:0b:00.0"><gpu><nvlink target="0001:af:00.0" count="2"/></gpu></pci>
  </cpu>
</system>)";
    add_nvlink(2, 0, ""); // the file lists no NVLinks for GPUs 2 and 3, but does for GPU 4
    add_nvlink(3, 0, "");
    add_nvlink(4, 0, "");
    auto distances = [&] {
        return distance(3, 4) + distance(1, 4) + distance(0, 1) + distance(0, 2) + distance(2, 3);
    };
    const std::string without = "NVLSYSPIXPXBNVL", with = "PIXNVLPHBSYSNVL";
    EXPECT_EQ(distances(), without);
    write("var/run/nvidia-topologyd/virtualTopology.xml", text);
    EXPECT_EQ(distances(), with);
    EXPECT_TRUE(probe({3})[0].amd_cpu && !probe({1})[0].amd_cpu);

    sandbox::Setting file("NCCL_TOPO_FILE", root.path() / "my topology.xml");
    EXPECT_EQ(distances(), without);
    for (size_t length = 0; length <= text.size(); length++) { // a cut file does no harm
        write("my topology.xml", text.substr(0, length));
        EXPECT_EQ(probe({4})[0].gpu, 0x1af00U);
    }
    EXPECT_EQ(distances(), with);
}
