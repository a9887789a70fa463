// The probe and NCCL's settings, against the real NVML, CUDA and NCCL.
#include <cuda_runtime.h>
#include <gtest/gtest.h>
#include <nccl.h>

#include "answer.h"
#include "support/sandbox.h"

// This comes first, because NCCL reads its files only once.
TEST(ThisMachine, SettingsComeFromNcclsFileOnceACommunicatorExists) {
    sandbox::Folder folder;
    sandbox::Setting file("NCCL_CONF_FILE", folder.write("conf", "NCCL_ONE=0x10\nNCCL_TWO=1\n"));
    sandbox::Setting two("NCCL_TWO", "2"), interface("NCCL_SOCKET_IFNAME", "lo");
    ncclComm_t comm;
    ASSERT_EQ(ncclCommInitAll(&comm, 1, nullptr), ncclSuccess);
    EXPECT_EQ(nccl_setting_integer("NCCL_ONE", 0), 16);
    EXPECT_EQ(nccl_setting_integer("NCCL_TWO", 0), 2);
    EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
}

TEST(ThisMachine, PeerAccessIsAsCudaReportsIt) {
    int gpus = 0;
    ASSERT_EQ(cudaGetDeviceCount(&gpus), cudaSuccess);
    Ranks all(gpus);
    for (int gpu = 0; gpu < gpus; gpu++) {
        char bus_id[32];
        cudaDeviceProp about;
        ASSERT_EQ(cudaDeviceGetPCIBusId(bus_id, sizeof bus_id, gpu), cudaSuccess);
        ASSERT_EQ(cudaGetDeviceProperties(&about, gpu), cudaSuccess);
        topology_t &self = all[gpu];
        machine_probe(&self, bus_id, "");
        printf("%s: NUMA node %d, PCIe switch %x, NVSwitch %d, NVLink to %x\n", bus_id,
               self.numa_node, self.switches[0], self.has_nvswitch, self.nvlink_gpus[0]);
        EXPECT_TRUE(self.has_nvml);
        EXPECT_EQ(self.gpu >> 8, (unsigned)(about.pciDomainID << 8 | about.pciBusID));
        self.p2p_level = DISTANCE_SYS;
        self.p2p_disabled = self.ignores_access = false;
    }
    for (int a = 0; a < gpus; a++)
        for (int b = 0; b < gpus; b++) {
            int can_access = 1;
            ASSERT_TRUE(a == b || cudaDeviceCanAccessPeer(&can_access, a, b) == cudaSuccess);
            EXPECT_EQ(answer({all[a], all[b]}) == "yes", can_access != 0) << a << " and " << b;
        }
}
