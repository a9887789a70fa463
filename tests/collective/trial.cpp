#include "collective/trial.h"

using oracle::Bytes;

redop_status_t call_collective(Collective collective, const void *send, void *recv, size_t count,
                               redop_type_t type, redop_t op, int root, redop_comm_t comm,
                               redop_stream_t stream) {
    if (collective == Collective::allreduce)
        return redop_allreduce(send, recv, count, type, op, comm, stream);
    if (collective == Collective::reduce)
        return redop_reduce(send, recv, count, type, op, root, comm, stream);
    return redop_reduce_scatter(send, recv, count, type, op, comm, stream);
}

void use_suite_settings() {
    setenv("REDOP_SCRATCH", "4M", 1);
    setenv("REDOP_ONE_SHOT_BYTES", "128K", 1);
    setenv("REDOP_MAX_CTAS", "4", 1);
    setenv("REDOP_FIRST_EPOCH", "4294967270", 1);
    setenv("REDOP_CPU_FOLD", "1", 0);
}

bool lacks_peer_access() { return getenv("NCCL_P2P_DISABLE"); }

static std::string fused(const char *algorithm) {
    return std::string(lacks_peer_access() ? "pcie-" : "peer-") + algorithm;
}

std::ostream &operator<<(std::ostream &out, const Trial &trial) {
    const char *collectives[] = {"allreduce", "reduce", "reduce_scatter"};
    return out << trial.op << ", " << collectives[static_cast<int>(trial.collective)] << ", "
               << trial.ranks() << " ranks, path " << static_cast<int>(trial.path)
               << (trial.in_place ? ", in place" : "") << ", root " << trial.root
               << ", misaligned rank " << trial.misaligned_rank;
}

static size_t suitable_count(const Trial &trial, size_t in_size) {
    size_t shares = trial.collective == Collective::reduce_scatter ? trial.ranks() : 1;
    if (trial.path == Path::small || trial.path == Path::small_messages)
        return std::max<size_t>(999 / in_size, 3);
    if (trial.path == Path::medium)
        return (lacks_peer_access() ? 10000 : 36000) / in_size / shares + 1;
    size_t count = (size_t{5} << 20) / in_size / shares;
    // Only aligned shares of a scatter skip the copy.
    return trial.path == Path::registered && shares > 1 ? count / 16 * 16 : count + 7;
}

Part::Part(const Trial &trial, int rank, char *arena, bool on_gpu)
    : trial_(trial), rank_(rank), arena_(arena), on_gpu_(on_gpu),
      image_(samples::packed_args(trial.op, rank)) {
    bool on_device = on_gpu && trial.args_on_device;
    redop_args_t args =
        samples::args_at(trial.op, on_device ? static_cast<void *>(arena) : image_.data(), rank);
    args.flags |= on_device ? unsigned{REDOP_DATA_ON_DEVICE} : 0U;
    op_ = samples::create(trial.op, args);
    in_size_ = samples::info_of(op_.get()).input_size;
    out_size_ = samples::info_of(op_.get()).output_size;

    bool scatters = trial.collective == Collective::reduce_scatter;
    count_ = trial.count ? trial.count : suitable_count(trial, in_size_);
    first_ = scatters ? rank * count_ : 0;
    received_ = trial.collective == Collective::reduce && rank != trial.root ? 0 : count_;
    size_t in_bytes = count_ * in_size_ * (scatters ? trial.ranks() : 1);
    size_t shift = rank == trial.misaligned_rank ? (in_size_ % 16 ? in_size_ : 4) : 0;
    send_at_ = 512 + shift;
    recv_at_ = (send_at_ + in_bytes) / 256 * 256 + 512 + shift;
    if (trial.in_place && in_size_ == out_size_)
        recv_at_ = send_at_ + first_ * in_size_;

    image_.resize(std::max(send_at_ + in_bytes, recv_at_ + received_ * out_size_) + 64, 0xc3);
    const Bytes &period = trial.sources[rank];
    for (size_t at = 0; at < in_bytes; at += period.size())
        std::memcpy(&image_[send_at_ + at], period.data(), std::min(period.size(), in_bytes - at));
    if (image_.size() > ARENA_BYTES)
        throw std::length_error("the trial does not fit the arena");
}

redop_status_t Part::call(redop_comm_t comm, redop_stream_t stream) const {
    char *send = arena_ + send_at_, *recv = received_ ? arena_ + recv_at_ : nullptr;
    return call_collective(trial_.collective, send, recv, count_, trial_.op.type, op_.get(),
                           trial_.root, comm, stream);
}

bool Part::folds_on_cpu() const {
    const oracle::Op &op = trial_.op;
    const char *setting = getenv("REDOP_CPU_FOLD");
    return lacks_peer_access() && setting && std::string(setting) == "1" && trial_.ranks() > 2 &&
           !op.f32_output && !op.wire_group && (op.name == "sum" || op.name == "avg") &&
           (op.type == REDOP_BF16 || op.type == REDOP_F16 || op.type == REDOP_F32);
}

std::string Part::expected_path() const {
    if (trial_.ranks() == 1)
        return "local";
    bool small = trial_.path == Path::small || trial_.path == Path::small_messages;
    if (on_gpu_ && trial_.by_teams && route_of(trial_.path) == Route::messages)
        return small ? "nodes-fused-one-shot" : "nodes-fused";
    if (trial_.path == Path::large_messages && trial_.by_nodes)
        return on_gpu_ ? "nodes" : "mpi-nodes";
    bool shares_results = trial_.collective == Collective::allreduce ||
                          (trial_.collective == Collective::reduce && trial_.ranks() > 2);
    if (route_of(trial_.path) == Route::messages) {
        return std::string(on_gpu_ ? "nccl" : "mpi") +
               (!small && shares_results ? "-two-shot" : "-one-shot");
    }
    if (!on_gpu_)
        return small ? "shm-one-shot" : "shm-two-shot";
    if (trial_.op.wire_group)
        return fused("staged");
    if (trial_.path == Path::medium &&
        (16 % in_size_ || out_size_ > 2 * in_size_ || 16 % out_size_))
        return "";
    if (trial_.path == Path::medium && !lacks_peer_access())
        return shares_results ? "peer-two-shot" : "peer-one-shot";
    if (trial_.path == Path::medium && trial_.collective != Collective::reduce)
        return shares_results && trial_.ranks() > 2 ? "pcie-two-shot" : "pcie-one-shot";
    if (trial_.path == Path::medium && trial_.ranks() <= 4)
        return "pcie-one-shot";
    if (trial_.by_switch && !small)
        return "multimem";
    if (trial_.path == Path::registered && trial_.misaligned_rank < 0 && !lacks_peer_access())
        return "peer-direct";
    bool too_wide_for_registers = in_size_ > 48 || in_size_ == 36;
    return fused(small && !too_wide_for_registers ? "one-shot" : folds_on_cpu() ? "cpu" : "staged");
}

void Part::check_values(const unsigned char *got) const {
    const size_t period = trial_.sources[0].size() / in_size_, bytes = received_ * out_size_;
    for (size_t i = 0; i < std::min(period, received_);) {
        size_t phase = (first_ + i) % period, run = std::min(period - phase, received_ - i);
        Bytes piece(got + i * out_size_, got + (i + run) * out_size_);
        if (trial_.result.empty())
            EXPECT_TRUE(oracle::matches(trial_.op, trial_.sources, piece, phase));
        else
            EXPECT_EQ(std::memcmp(piece.data(), &trial_.result[phase * out_size_], piece.size()),
                      0);
        i += run;
    }
    if (received_ > period) {
        EXPECT_EQ(std::memcmp(got, got + period * out_size_, bytes - period * out_size_), 0)
            << "equal inputs gave different bits further on";
    }
}

// Blocks are counted from the start of this rank's output, and the last may be short.
void Part::check_blocks(const unsigned char *got) const {
    const size_t period = trial_.sources[0].size() / in_size_, whole = received_ / 32 * 32;
    oracle::Op op = trial_.op;
    op.scatters = trial_.collective == Collective::reduce_scatter;
    for (auto [first, count] :
         {std::pair{size_t{0}, std::min(period, whole)}, {whole, received_ - whole}}) {
        std::vector<Bytes> sources = trial_.sources;
        for (Bytes &source : sources) {
            std::rotate(source.begin(),
                        source.begin() + static_cast<long>((first_ + first) % period * in_size_),
                        source.end());
            source.resize(count * in_size_);
        }
        EXPECT_TRUE(oracle::matches(op, sources,
                                    {got + first * out_size_, got + (first + count) * out_size_}))
            << "from " << first;
    }
    if (whole > period) {
        EXPECT_EQ(std::memcmp(got, got + period * out_size_, (whole - period) * out_size_), 0)
            << "equal inputs gave different bits further on";
    }
}

void Part::check(Bytes after, const std::string &path) const {
    SCOPED_TRACE(testing::Message() << trial_ << ", count " << count_ << ", rank " << rank_);
    EXPECT_TRUE(path == expected_path() ||
                (expected_path().empty() && path.rfind(fused(""), 0) == 0))
        << path << ", not " << expected_path();
    unsigned char *got = &after[recv_at_];
    const size_t bytes = received_ * out_size_;
    trial_.op.wire_group ? check_blocks(got) : check_values(got);
    std::memcpy(got, &image_[recv_at_], bytes);
    EXPECT_TRUE(after == image_) << "bytes outside the output changed";
}
