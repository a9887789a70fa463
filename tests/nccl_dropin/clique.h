// Real NCCL ranks that share this process, used through the drop-in.
#pragma once

#include <redop/nccl.h>

#include <deque>
#include <functional>

#include "support/gpu.h"
#include "support/samples.h"

#define EXPECT_NCCL(call) EXPECT_EQ((call), ncclSuccess) << ncclGetLastError(nullptr)
#define ASSERT_NCCL(call) ASSERT_EQ((call), ncclSuccess) << ncclGetLastError(nullptr)

using oracle::Bytes;
using Job = std::function<void(int rank)>;

class Clique {
public:
    static constexpr size_t buffer_bytes = 8 << 20;

    explicit Clique(int ranks = 3, bool blocking = true);
    explicit Clique(const std::vector<ncclComm_t> &adopted);
    ~Clique();
    Clique(const Clique &) = delete;

    // Made once, for the tests that leave it healthy and need not be its first user.
    static Clique &shared();

    int size() const { return static_cast<int>(comms.size()); }
    int device(int rank) const;
    // All ranks in one group of this thread. Returns what ncclGroupEnd does.
    ncclResult_t grouped(const Job &job) const;
    void threaded(const Job &job) const;
    // Polls until no communicator is in progress; returns the first failure.
    ncclResult_t settle() const;
    void wait() const;

    // Uploads seeded inputs, and clears the outputs.
    std::vector<Bytes> load(const oracle::Op &op, size_t count, uint64_t seed = 1) const;
    void load(const std::vector<Bytes> &sources) const;
    ncclResult_t allreduce(int rank, size_t count, int type, ncclRedOp_t op = ncclSum) const;
    void expect_everywhere(const Bytes &result) const;
    // A grouped bf16 sum, checked against the oracle.
    void expect_good_sum(size_t count = 1000) const;

    // See spy::path.
    std::string path(int rank = 0) const;

    std::vector<ncclComm_t> comms; // a test that ends one sets it to NULL
    std::deque<gpu::Stream> streams, spare_streams;
    std::vector<gpu::Buffer> in, out;

private:
    void equip();
};

inline const oracle::Op bf16_sum = {"sum", REDOP_BF16};

// "peer" or "nccl", as REDOP_PATH has it.
std::string route();

using gpu::delay;

bool last_error_has(const std::string &words);
