/* Whether the CPU folds. It saves bytes on the link, but must keep up with the link, so set-up
 * times real calls both ways with all ranks at work. */
#include <unistd.h>

#include "base/cores.h"
#include "base/log.h"
#include "base/util.h"
#include "cpu/fold.h"
#include "cuda/preload.h"
#include "handle/create.h"
#include "plan/tuning.h"
#include "transport/gpu/agree.h"
#include "transport/lockstep.h"
#include "transport/pcie/pcie.h"

enum { TRIES = 3, TRIAL_SECONDS = 20 };

typedef struct {
    gpu_comm_t *comm;
    op_t mean;     /* of bf16 */
    heap_t buffer; /* A heap is freed without a wait for the device. */
} trial_t;

/* Each rank keeps one core for the program. All are taken to be in one container. */
static size_t spare_cores(const cores_t *all, int ranks, int rank) {
    size_t sharing = 1;
    for (int r = 0; r < ranks; r++)
        sharing += r != rank && all[r].which == all[rank].which;
    return max_size(min_size(all[rank].count / sharing, all[rank].quota / (size_t)ranks), 1) - 1;
}

static redop_status_t start(gpu_comm_t *comm, size_t threads) {
    if (threads == 0)
        return FAIL(REDOP_UNSUPPORTED, "it has no core to spare");
    const kernel_key_t key = cpu_fold_kernel_key();
    if (!comm->makes_do)
        kernels_preload(&key, 1, &comm->device);
    if (!kernel_is_loaded(&key, &comm->device))
        return FAIL(REDOP_UNSUPPORTED, "it cannot load the kernel for that now");
    const fold_place_t place = {host_heap_part(&comm->pcie->heap, comm->base.rank),
                                comm->peer->layout, comm->base.rank, comm->base.ranks,
                                &comm->status->failure};
    return fold_threads_start(&comm->pcie->threads, place, threads) == REDOP_OK ? REDOP_OK
                                                                                : REDOP_UNSUPPORTED;
}

static redop_status_t resolve_tried_op(op_t *op) {
    return op_resolve(op, "avg", REDOP_BF16, 0, true);
}

static redop_status_t open_trial(trial_t *trial) {
    gpu_comm_t *comm = trial->comm;
    int descriptor = -1;
    TRY(resolve_tried_op(&trial->mean));
    TRY(peer_load(comm, &trial->mean, true));
    const redop_status_t status =
        heap_open(&trial->buffer, &comm->device, 0, 1, CPU_FOLD_TRIAL_BYTES, &descriptor);
    if (descriptor >= 0)
        close(descriptor);
    TRY(status);
    const uint32_t ordinary_values = 0x3f9d3e4b;
    TRY(CU(MemsetD32Async, trial->buffer.base, ordinary_values, CPU_FOLD_TRIAL_BYTES / 4,
           comm->stream));
    return await_setup_stream(comm);
}

static redop_status_t run_call(trial_t *trial, collective_t collective) {
    gpu_comm_t *comm = trial->comm;
    const size_t shares = collective == REDUCE_SCATTER ? (size_t)comm->base.ranks : 1;
    const size_t count = round_down(CPU_FOLD_TRIAL_BYTES / 2 / shares, MAX_LANES);
    call_t call = {.comm = &comm->base,
                   .shape = {collective, comm->base.ranks, 0, count, NULL, 2, 2, 0},
                   .send = trial->buffer.base,
                   .stream = comm->stream,
                   .max_blocks = SIZE_MAX,
                   .op = trial->mean};
    call.recv = trial->buffer.base + 2 * shape_output(&call.shape, comm->base.rank).first;
    const double timeout = comm->base.timeout_seconds;
    comm->base.timeout_seconds = TRIAL_SECONDS;
    const redop_status_t status = call_run(&call);
    comm->base.timeout_seconds = timeout;
    TRY(await_setup_stream(comm));
    TRY(status);
    return comm_explain(gpu_failure(&comm->base)) == REDOP_OK
               ? REDOP_OK
               : FAIL(REDOP_TRANSPORT, "a trial call through host memory failed: %s",
                      redop_last_error());
}

/* The slowest rank's time, in the best of a few tries. Each agreement starts the next together. */
static redop_status_t time_calls(trial_t *trial, collective_t collective, bool on_cpu,
                                 double *best) {
    trial->comm->pcie->cpu_collectives[collective] = on_cpu;
    *best = __builtin_inf();
    for (int i = 0; i < TRIES; i++) {
        double all[MAX_PEERS], slowest = 0, seconds = -seconds_now();
        const redop_status_t status = run_call(trial, collective);
        seconds += seconds_now();
        TRY(agree(trial->comm, status, &seconds, all, sizeof seconds));
        for (int r = 0; r < trial->comm->base.ranks; r++)
            slowest = all[r] > slowest ? all[r] : slowest;
        *best = slowest < *best ? slowest : *best;
    }
    return REDOP_OK;
}

/* An all-reduce has most to gain, so if that loses, the others are not tried. */
static redop_status_t keep_quicker_collectives(trial_t *trial) {
    static const char *const names[] = {"an all-reduce", "a reduce", "a reduce-scatter"};
    bool *wins = trial->comm->pcie->cpu_collectives;
    for (int c = 0; c < COLLECTIVES; c++) {
        double on_gpu, on_cpu;
        TRY(time_calls(trial, (collective_t)c, false, &on_gpu));
        TRY(time_calls(trial, (collective_t)c, true, &on_cpu));
        wins[c] = on_cpu * CPU_FOLD_MARGIN < on_gpu;
        if (trial->comm->base.rank == 0)
            log_line("%s of %zu MiB takes %.0f us if the GPU folds, and %.0f us if the CPU does, "
                     "so the %s will",
                     names[c], CPU_FOLD_TRIAL_BYTES >> 20, on_gpu * 1e6, on_cpu * 1e6,
                     wins[c] ? "CPU" : "GPU");
        if (!wins[ALLREDUCE])
            break;
    }
    return REDOP_OK;
}

static double seconds_to_fold(const op_t *op, int ranks, char *tile, size_t bytes) {
    const void *sources[MAX_PEERS];
    for (int r = 0; r < ranks; r++)
        sources[r] = tile;
    double best = __builtin_inf();
    for (int i = 0; i < TRIES; i++) {
        const double start = seconds_now();
        host_fold(op, own_args(op), sources, ranks, tile + bytes, bytes / op_in_size(op));
        const double seconds = seconds_now() - start;
        best = seconds < best ? seconds : best;
    }
    return best;
}

/* The trial speaks only for ops that this processor folds about as quickly. */
static redop_status_t keep_quick_ops(gpu_comm_t *comm) {
    enum { TILE_BYTES = 16 << 10 };
    const double slack = 1.5;
    const int ranks = comm->base.ranks;
    bool *ops = comm->pcie->cpu_ops;
    op_t mean;
    TRY(resolve_tried_op(&mean));
    char *tile = (char *)comm->check_values; /* It is large enough, and is idle now. */
    memset(tile, 0x3d, TILE_BYTES);
    const double most = slack * seconds_to_fold(&mean, ranks, tile, TILE_BYTES);
    for (size_t i = 0; i < CPU_JOB_OPS; i++)
        ops[i] = ops[i] && (fold_threads_op(i)->variant == mean.variant ||
                            seconds_to_fold(fold_threads_op(i), ranks, tile, TILE_BYTES) <= most);
    return REDOP_OK;
}

/* Gives REDOP_UNSUPPORTED if the CPU loses or cannot be tried. */
static redop_status_t measure(gpu_comm_t *comm) {
    trial_t trial = {.comm = comm};
    redop_status_t status =
        agree(comm, open_trial(&trial) == REDOP_OK ? REDOP_OK : REDOP_UNSUPPORTED, NULL, NULL, 0);
    if (status == REDOP_OK)
        status = keep_quicker_collectives(&trial);
    if (!comm->stuck)
        heap_close(&trial.buffer);
    TRY(status);
    return comm->pcie->cpu_collectives[ALLREDUCE] ? REDOP_OK
                                                  : FAIL(REDOP_UNSUPPORTED, "it is not quicker");
}

static redop_status_t try_cpu(gpu_comm_t *comm, bool is_forced) {
    const cores_t own = usable_cores();
    cores_t all[MAX_PEERS];
    TRY(agree(comm, REDOP_OK, &own, all, sizeof own));
    const size_t spare =
        min_size(spare_cores(all, comm->base.ranks, comm->base.rank), CPU_FOLD_MOST_THREADS);
    TRY(agree(comm, start(comm, max_size(spare, is_forced)), NULL, NULL, 0));
    for (size_t i = 0; i < CPU_JOB_OPS; i++)
        comm->pcie->cpu_ops[i] = fold_threads_op(i) != NULL;
    for (int c = 0; c < COLLECTIVES; c++)
        comm->pcie->cpu_collectives[c] = is_forced;
    return is_forced ? REDOP_OK : measure(comm);
}

/* At two ranks the CPU would save no bytes. */
redop_status_t pcie_choose_cpu_folds(gpu_comm_t *comm, const settings_t *settings) {
    pcie_t *pcie = comm->pcie;
    if (comm->base.ranks < 3 || settings->cpu_fold == CPU_FOLD_OFF)
        return REDOP_OK;
    const bool is_forced = settings->cpu_fold == CPU_FOLD_ON;
    redop_status_t status = try_cpu(comm, is_forced);
    const bool goes_without = status == REDOP_UNSUPPORTED;
    if (goes_without && comm->base.rank == 0)
        (is_forced ? say : log_line)("the CPU folds no call, because %s", redop_last_error());
    if (status == REDOP_OK)
        status = peer_self_check(comm); /* The CPU now folds its largest sum. */
    if (status == REDOP_OK && !is_forced)
        status = keep_quick_ops(comm);
    if (status != REDOP_OK && !comm->stuck) {
        fold_threads_stop(pcie->threads);
        pcie->threads = NULL;
    }
    pcie->cpu_least_bytes = is_forced ? 0 : CPU_FOLD_LEAST_BYTES;
    if (status == REDOP_TRANSPORT) /* The scratch is spoilt, but another transport may work. */
        return REDOP_UNSUPPORTED;
    return goes_without ? REDOP_OK : status;
}
