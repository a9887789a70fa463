// Two ranks of the fake NCCL, used through the drop-in.
#pragma once

#include <thread>

#include "nccl_dropin/fake_redop.h"
#include "support/samples.h"

#define EXPECT_TRACE(events) EXPECT_EQ(fake::trace(), events)
#define EXPECT_NCCL(call) EXPECT_EQ((call), NCCL_SUCCESS) << ncclGetLastError(nullptr)

class Faked : public testing::Test {
protected:
    void SetUp() override {
        b.rank = 1;
        fake::reset();
    }
    void TearDown() override {
        EXPECT_EQ(ncclGroupEnd(), NCCL_INVALID_USAGE) << "a group was left open";
        ncclCommAbort(&a);
        ncclCommAbort(&b);
    }

    int allreduce(ncclComm &comm, size_t count, int type = REDOP_F32, int op = NCCL_OP_SUM) {
        return ncclAllReduce(in, out, count, type, op, &comm, nullptr);
    }
    int send(ncclComm &comm, size_t count, int peer = 0) {
        return ncclSend(in, count, NCCL_BYTE, peer, &comm, nullptr);
    }
    void set_up(ncclComm &comm) {
        EXPECT_NCCL(allreduce(comm, 1));
        fake::trace();
    }
    static nccl_config_t new_comm_config(bool blocking) {
        nccl_config_t config = {};
        config.size = sizeof config;
        config.blocking = blocking;
        return config;
    }
    // Makes `comm` as a program would. Communicators with one `id` are ranks of the same.
    static int init(ncclComm *&handle, char id = 0, bool blocking = true) {
        nccl_config_t config = new_comm_config(blocking);
        return ncclCommInitRankConfig(&handle, 2, {{id}}, handle->rank, &config);
    }
    static int settled(ncclComm &comm) {
        int state;
        while ((state = state_of(comm)) == NCCL_IN_PROGRESS)
            std::this_thread::yield();
        return state;
    }
    static void await_set_up() {
        while (fake::world().arrived == 0)
            std::this_thread::yield();
    }
    static int state_of(ncclComm &comm) {
        int state = -1;
        EXPECT_NCCL(ncclCommGetAsyncError(&comm, &state));
        return state;
    }
    static bool last_error_has(const std::string &words) {
        return std::string(ncclGetLastError(nullptr)).find(words) != std::string::npos;
    }

    ncclComm a, b, *to_a = &a, *to_b = &b;
    alignas(16) float in[64] = {3}, out[64] = {};
};
