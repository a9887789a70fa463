#include "nccl_dropin/clique.h"

#include <thread>

#include "nccl_dropin/spy.h"

Clique::Clique(int ranks, bool blocking) : comms(ranks) {
    ncclUniqueId id;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    EXPECT_NCCL(ncclGetUniqueId(&id));
    grouped([&](int r) {
        gpu::On device(gpu::of_rank(r));
        ncclCommInitRankConfig(&comms[r], ranks, id, r, &config);
    });
    if (settle() != ncclSuccess)
        throw std::runtime_error(ncclGetLastError(nullptr));
    equip();
}

Clique::Clique(const std::vector<ncclComm_t> &adopted) : comms(adopted) { equip(); }

void Clique::equip() {
    for (int r = 0; r < size(); r++) {
        gpu::On its(device(r));
        streams.emplace_back();
        spare_streams.emplace_back();
        in.emplace_back(buffer_bytes);
        out.emplace_back(buffer_bytes);
    }
}

int Clique::device(int rank) const {
    int ordinal = 0;
    EXPECT_NCCL(ncclCommCuDevice(comms[rank], &ordinal));
    return ordinal;
}

Clique::~Clique() {
    for (ncclComm_t comm : comms)
        EXPECT_NCCL(ncclCommDestroy(comm));
}

// Never destroyed: the process must be able to exit with communicators alive.
Clique &Clique::shared() {
    static auto *clique = new Clique;
    return *clique;
}

ncclResult_t Clique::grouped(const Job &job) const {
    EXPECT_NCCL(ncclGroupStart());
    for (int r = 0; r < size(); r++)
        job(r);
    return ncclGroupEnd();
}

void Clique::threaded(const Job &job) const {
    std::vector<std::thread> threads;
    threads.reserve(comms.size());
    for (int r = 0; r < size(); r++)
        threads.emplace_back(job, r);
    for (std::thread &thread : threads)
        thread.join();
}

ncclResult_t Clique::settle() const {
    for (ncclComm_t comm : comms) {
        ncclResult_t state = ncclInProgress;
        while (state == ncclInProgress)
            if (ncclResult_t asked = ncclCommGetAsyncError(comm, &state); asked != ncclSuccess)
                return asked;
        if (state != ncclSuccess)
            return state;
    }
    return ncclSuccess;
}

void Clique::wait() const {
    for (const gpu::Stream &stream : streams)
        stream.wait();
}

void Clique::load(const std::vector<Bytes> &sources) const {
    for (int r = 0; r < size(); r++) {
        in[r].write(sources[r]);
        out[r].write(Bytes(sources[r].size()));
    }
}

std::vector<Bytes> Clique::load(const oracle::Op &op, size_t count, uint64_t seed) const {
    std::vector<Bytes> sources = samples::sources(op, size(), count, seed);
    load(sources);
    return sources;
}

ncclResult_t Clique::allreduce(int rank, size_t count, int type, ncclRedOp_t op) const {
    return ncclAllReduce(in[rank].data(), out[rank].data(), count,
                         static_cast<ncclDataType_t>(type), op, comms[rank], streams[rank]);
}

void Clique::expect_everywhere(const Bytes &result) const {
    wait();
    for (int r = 0; r < size(); r++)
        EXPECT_TRUE(out[r].read(0, result.size()) == result) << "rank " << r;
}

void Clique::expect_good_sum(size_t count) const {
    auto sources = load(bf16_sum, count, count);
    grouped([&](int r) { EXPECT_NCCL(allreduce(r, count, REDOP_BF16)); });
    ASSERT_NCCL(settle());
    expect_everywhere(oracle::fold(bf16_sum, sources));
    EXPECT_EQ(path().substr(0, 4), size() == 1 ? "loca" : route());
}

std::string Clique::path(int rank) const { return spy::path(comms[rank]); }

std::string route() {
    const char *path = getenv("REDOP_PATH");
    return path && std::string(path) == "nccl" ? "nccl" : "peer";
}

bool last_error_has(const std::string &words) {
    return std::string(ncclGetLastError(nullptr)).find(words) != std::string::npos;
}
