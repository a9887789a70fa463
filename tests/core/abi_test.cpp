// redop declares the CUDA driver's and NCCL's interfaces itself. This holds them to the real
// headers.
#include <cuda.h>
#include <gtest/gtest.h>
#include <nccl.h>

extern "C" {
#include "cuda/driver.h"
#include "nccl/api.h"
}

TEST(Abi, ConstantsAndStructsMatchTheHeaders) {
#define SAME(ours, theirs, value)                                                                  \
    EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs)) << #theirs;
    GPU_CONSTANTS(SAME)
    NCCL_CONSTANTS(SAME)
    EXPECT_EQ(sizeof(gpu_ipc_handle_t), sizeof(CUipcMemHandle));
    EXPECT_EQ(sizeof(gpu_launch_attribute_t), sizeof(CUlaunchAttribute));
    EXPECT_EQ(offsetof(gpu_launch_attribute_t, value), offsetof(CUlaunchAttribute, value));
    EXPECT_EQ(sizeof(gpu_launch_t), sizeof(CUlaunchConfig));
    EXPECT_EQ(offsetof(gpu_launch_t, stream), offsetof(CUlaunchConfig, hStream));
    EXPECT_EQ(offsetof(gpu_launch_t, attribute_count), offsetof(CUlaunchConfig, numAttrs));
    EXPECT_EQ(sizeof(gpu_allocation_t), sizeof(CUmemAllocationProp));
    EXPECT_EQ(offsetof(gpu_allocation_t, location), offsetof(CUmemAllocationProp, location));
    EXPECT_EQ(sizeof(gpu_pool_properties_t), sizeof(CUmemPoolProps));
    EXPECT_EQ(offsetof(gpu_pool_properties_t, location), offsetof(CUmemPoolProps, location));
    EXPECT_EQ(sizeof(gpu_access_t), sizeof(CUmemAccessDesc));
    EXPECT_EQ(sizeof(nccl_id_t), sizeof(ncclUniqueId));
    EXPECT_EQ(offsetof(nccl_config_t, blocking), offsetof(ncclConfig_t, blocking));
    EXPECT_EQ(offsetof(nccl_config_t, max_ctas), offsetof(ncclConfig_t, maxCTAs));
    EXPECT_EQ(offsetof(nccl_config_t, split_share), offsetof(ncclConfig_t, splitShare));
    EXPECT_EQ(offsetof(nccl_config_t, comm_name), offsetof(ncclConfig_t, commName));
#if NCCL_VERSION_CODE >= 22900
    EXPECT_EQ(offsetof(nccl_config_t, graph_usage), offsetof(ncclConfig_t, graphUsageMode));
#endif
#if NCCL_VERSION_CODE >= 23200
    EXPECT_EQ(offsetof(nccl_config_t, launch_order), offsetof(ncclConfig_t, launchOrderImplicit));
#endif
}

TEST(Abi, TypesAreNccls) {
    const std::pair<redop_type_t, ncclDataType_t> pairs[] = {
        {REDOP_I8, ncclInt8},       {REDOP_U8, ncclUint8},        {REDOP_I32, ncclInt32},
        {REDOP_U32, ncclUint32},    {REDOP_I64, ncclInt64},       {REDOP_U64, ncclUint64},
        {REDOP_F16, ncclFloat16},   {REDOP_F32, ncclFloat32},     {REDOP_F64, ncclFloat64},
        {REDOP_BF16, ncclBfloat16}, {REDOP_E4M3, ncclFloat8e4m3}, {REDOP_E5M2, ncclFloat8e5m2}};
    for (auto [ours, theirs] : pairs)
        EXPECT_EQ(static_cast<int>(ours), static_cast<int>(theirs));
}

TEST(Abi, EveryNcclFunctionIsFoundInTheLinkedLibrary) {
    int version = 0;
    ASSERT_EQ(ncclGetVersion(&version), ncclSuccess);
    ASSERT_EQ(nccl_bind(), REDOP_OK) << redop_last_error();
    EXPECT_EQ(nccl.version, version);
}
