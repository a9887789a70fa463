/* The wrappers of the calls that make communicators. */
#include "base/hash.h"
#include "dropin/nccl/group.h"
#include "dropin/nccl/report.h"

typedef struct {
    int ranks, rank, id_count;
    nccl_id_t *ids;
    const int *devices;
    int color, order; /* a split's */
    int *excluded, excluded_count, flags;
} arguments_t;

static int create(request_t request, arguments_t arguments) {
    request.arguments = &arguments;
    request.count = request.count ? request.count : 1;
    return group_note(creation_add(group_creations(), &request));
}

static uint64_t key_of(const void *bytes, size_t size) {
    return hash_to_64(hash_bytes(HASH_START, bytes, bytes ? size : 0));
}

static int init_rank(const request_t *request, nccl_comm_t *made) {
    const arguments_t *a = request->arguments;
    return REAL(CommInitRank, made, a->ranks, *a->ids, a->rank);
}

int ncclCommInitRank(nccl_comm_t *comm, int ranks, nccl_id_t id, int rank) {
    TRY_NCCL(report(real_bind()));
    return create((request_t){.call = init_rank, .made = comm, .key = key_of(&id, sizeof id)},
                  (arguments_t){.ranks = ranks, .rank = rank, .ids = &id});
}

static int init_rank_config(const request_t *request, nccl_comm_t *made) {
    const arguments_t *a = request->arguments;
    return REAL(CommInitRankConfig, made, a->ranks, *a->ids, a->rank, request->config);
}

int ncclCommInitRankConfig(nccl_comm_t *comm, int ranks, nccl_id_t id, int rank,
                           nccl_config_t *config) {
    TRY_NCCL(report(real_bind()));
    return create((request_t){.call = init_rank_config,
                              .made = comm,
                              .config = config,
                              .key = key_of(&id, sizeof id)},
                  (arguments_t){.ranks = ranks, .rank = rank, .ids = &id});
}

static int init_rank_scalable(const request_t *request, nccl_comm_t *made) {
    const arguments_t *a = request->arguments;
    return REAL(CommInitRankScalable, made, a->ranks, a->rank, a->id_count, a->ids,
                request->config);
}

int ncclCommInitRankScalable(nccl_comm_t *comm, int ranks, int rank, int id_count, nccl_id_t *ids,
                             nccl_config_t *config) {
    TRY_NCCL(report(real_bind()));
    return create((request_t){.call = init_rank_scalable,
                              .made = comm,
                              .config = config,
                              .key = key_of(ids, id_count > 0 ? sizeof *ids : 0)},
                  (arguments_t){.ranks = ranks, .rank = rank, .id_count = id_count, .ids = ids});
}

static int init_all(const request_t *request, nccl_comm_t *made) {
    const arguments_t *a = request->arguments;
    return REAL(CommInitAll, made, a->ranks, a->devices);
}

/* All its ranks are in this call, so any key will do. */
int ncclCommInitAll(nccl_comm_t *comms, int count, const int *devices) {
    TRY_NCCL(report(real_bind()));
    return create((request_t){.call = init_all,
                              .made = comms,
                              .count = count > 0 ? count : -1,
                              .key = key_of((const void *)&comms, sizeof comms)},
                  (arguments_t){.ranks = count, .devices = devices});
}

static int split(const request_t *request, nccl_comm_t *made) {
    const arguments_t *a = request->arguments;
    return REAL(CommSplit, request->parent, a->color, a->order, made, request->config);
}

int ncclCommSplit(nccl_comm_t comm, int color, int key, nccl_comm_t *child, nccl_config_t *config) {
    TRY_NCCL(comm_enter(comm));
    return create((request_t){.call = split,
                              .made = child,
                              .parent = comm,
                              .config = config,
                              .key = (unsigned)color,
                              .origin = BY_SPLIT},
                  (arguments_t){.color = color, .order = key});
}

static int shrink(const request_t *request, nccl_comm_t *made) {
    const arguments_t *a = request->arguments;
    return REAL(CommShrink, request->parent, a->excluded, a->excluded_count, made, request->config,
                a->flags);
}

int ncclCommShrink(nccl_comm_t comm, int *excluded, int count, nccl_comm_t *child,
                   nccl_config_t *config, int flags) {
    TRY_NCCL(report(real_bind()));
    if ((flags & SHRINK_ABORT) && real.CommShrink)
        comm_stop_and_wait(comm);
    comm_enter(comm);
    uint64_t key = 0; /* Ranks may list the excluded ones in any order. */
    for (int i = 0; excluded && i < count; i++)
        key += key_of(&excluded[i], sizeof *excluded);
    return create((request_t){.call = shrink,
                              .made = child,
                              .parent = comm,
                              .config = config,
                              .key = key,
                              .origin = BY_SHRINK},
                  (arguments_t){.excluded = excluded, .excluded_count = count, .flags = flags});
}

static int grow(const request_t *request, nccl_comm_t *made) {
    const arguments_t *a = request->arguments;
    return REAL(CommGrow, request->parent, a->ranks, a->ids, a->rank, made, request->config);
}

/* Old and new ranks share nothing but the new size. */
int ncclCommGrow(nccl_comm_t comm, int ranks, const nccl_id_t *id, int rank, nccl_comm_t *grown,
                 nccl_config_t *config) {
    TRY_NCCL(comm_enter(comm));
    return create((request_t){.call = grow,
                              .made = grown,
                              .parent = comm,
                              .config = config,
                              .key = key_of(&ranks, sizeof ranks),
                              .origin = BY_GROWTH},
                  (arguments_t){.ranks = ranks, .rank = rank, .ids = (nccl_id_t *)id});
}
