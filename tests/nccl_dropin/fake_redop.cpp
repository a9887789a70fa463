#include "nccl_dropin/fake_redop.h"

#include <gtest/gtest.h>
#include <redop/interpose.h>

#include <memory>
#include <thread>
#include <utility>

#include "support/samples.h"

struct redop_comm {
    ncclComm *nccl;
    bool fused;
    int blocks = 0;
};

namespace {

std::unique_ptr<fake::World> the_world;
thread_local bool grouping;
thread_local std::string calls;
thread_local redop_status_t refused;

redop_status_t fail(redop_status_t status, const char *why) {
    if (status != REDOP_OK)
        redop_set_error(why);
    return status;
}

redop_status_t launch(const std::string &prefix, const void *send, void *recv, size_t count,
                      redop_t op, redop_comm_t comm) {
    redop_info_t info = {};
    info.size = sizeof info;
    redop_status_t status = redop_get_info(op, &info);
    if (status == REDOP_OK)
        status = redop_fold_host(op, &send, 1, recv, count);
    if (status != REDOP_OK && grouping)
        refused = status;
    if (status != REDOP_OK)
        return status;
    std::string name = info.name;
    calls += (calls.empty() ? "" : ",") + prefix + name.substr(0, name.find('-')) + ":" +
             std::to_string(count) + (comm->blocks ? "x" + std::to_string(comm->blocks) : "");
    return grouping ? REDOP_OK : redop_group_end();
}

redop_status_t note_order(const std::string &event, redop_stream_t stream) {
    if (fake::world().notes_order)
        fake::note(event + "@" + std::to_string(reinterpret_cast<uintptr_t>(stream)));
    return REDOP_OK;
}

} // namespace

fake::World &fake::world() { return *the_world; }

void fake::reset() {
    the_world = std::make_unique<World>();
    trace();
}

redop_status_t redop_comm_create_nccl_from(redop_comm_t *comm, ncclComm *theirs,
                                           const redop_comm_options_t *options) {
    fake::World &world = fake::world();
    const unsigned flags = options->flags;
    const int *cancelled = options->cancelled;
    const auto *config = static_cast<const nccl_config_t *>(options->nccl_config);
    world.max_ctas = config ? config->max_ctas : 0;
    world.ops_given = static_cast<int>(options->op_count);
    EXPECT_EQ(theirs->queued, 0) << "set-up began while a group had work on the communicator";
    EXPECT_TRUE(flags & REDOP_COMM_PATIENT);
    auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    for (world.arrived++; world.arrived < world.awaited; std::this_thread::yield()) {
        if (__atomic_load_n(cancelled, __ATOMIC_SEQ_CST)) {
            fake::note("gave-up");
            return fail(REDOP_TIMED_OUT, "cancelled");
        }
        if (std::chrono::steady_clock::now() > deadline)
            return fail(REDOP_TIMED_OUT, "the ranks were set up one at a time");
    }
    fake::note(flags & REDOP_COMM_FUSED_ONLY ? "set-up-peer" : "set-up");
    if (options->failure != REDOP_OK && world.set_up == REDOP_OK)
        return fail(options->failure, options->reason);
    if (!world.has_peer_path && (flags & REDOP_COMM_FUSED_ONLY))
        return fail(REDOP_UNSUPPORTED, "no peer path");
    if (world.set_up == REDOP_OK)
        *comm = new redop_comm{theirs, world.has_peer_path};
    return fail(world.set_up, "no NVRTC");
}

int redop_comm_is_fused(redop_comm_t comm) { return comm->fused; }

redop_status_t redop_comm_status(redop_comm_t) {
    return fail(fake::world().status, "rank 1 did not arrive");
}

redop_status_t redop_comm_limit_blocks(redop_comm_t comm, int blocks) {
    comm->blocks = blocks;
    return REDOP_OK;
}

redop_status_t redop_comm_adopt_window(redop_comm_t comm, void *window, void *, size_t) {
    EXPECT_EQ(comm->nccl->queued, 0);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    for (fake::world().adopting++; fake::world().adopting < fake::world().adopters;)
        if (std::this_thread::yield(), std::chrono::steady_clock::now() > deadline)
            return fail(REDOP_TIMED_OUT, "the other rank never registered");
    fake::note(window ? "adopt" : "adopt-null");
    return fail(window ? REDOP_OK : REDOP_UNSUPPORTED, "no window");
}

redop_status_t redop_comm_deregister(redop_comm_t, void *) {
    fake::note("deregister");
    return REDOP_OK;
}

redop_status_t redop_comm_prepare(redop_comm_t, redop_t op) {
    fake::note(std::string("load:") + samples::info_of(op).name);
    return REDOP_OK;
}

redop_status_t redop_comm_refuse(redop_comm_t, redop_stream_t, redop_status_t status) {
    fake::note("refuse");
    return status;
}

redop_status_t redop_comm_before_nccl(redop_comm_t, redop_stream_t stream) {
    return note_order("before", stream);
}

redop_status_t redop_comm_after_nccl(redop_comm_t, redop_stream_t stream) {
    return note_order("after", stream);
}

redop_status_t redop_comm_share_order(redop_comm_t comm, redop_comm_t with) {
    fake::note(comm == with ? "order-alone" : "order-with-other");
    return REDOP_OK;
}

redop_status_t redop_comm_drain(redop_comm_t) {
    fake::note("drain");
    return REDOP_OK;
}

redop_status_t redop_comm_abort(redop_comm_t) {
    fake::note("stop");
    return REDOP_OK;
}

redop_status_t redop_comm_destroy(redop_comm_t comm) {
    if (comm)
        fake::note("free");
    delete comm;
    return REDOP_OK;
}

redop_status_t redop_allreduce(const void *send, void *recv, size_t count, redop_type_t, redop_t op,
                               redop_comm_t comm, redop_stream_t) {
    return launch("", send, recv, count, op, comm);
}

redop_status_t redop_reduce(const void *send, void *recv, size_t count, redop_type_t, redop_t op,
                            int root, redop_comm_t comm, redop_stream_t) {
    return launch("to" + std::to_string(root) + "-", send, recv, count, op, comm);
}

redop_status_t redop_reduce_scatter(const void *send, void *recv, size_t count, redop_type_t,
                                    redop_t op, redop_comm_t comm, redop_stream_t) {
    return launch("scatter-", send, recv, count, op, comm);
}

redop_status_t redop_group_start() {
    grouping = true;
    return REDOP_OK;
}

redop_status_t redop_group_end() {
    if (!calls.empty() && refused == REDOP_OK)
        fake::note("redop[" + calls + "]");
    redop_group_discard();
    return std::exchange(refused, REDOP_OK);
}

redop_status_t redop_group_discard() {
    grouping = false;
    calls.clear();
    return REDOP_OK;
}
