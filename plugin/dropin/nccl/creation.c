#include "dropin/nccl/creation.h"

#include <pthread.h>
#include <redop/interpose.h>
#include <semaphore.h>

#include "base/util.h"
#include "cuda/driver.h"
#include "dropin/nccl/connect.h"
#include "dropin/nccl/report.h"
#include "dropin/nccl/turns.h"

typedef struct newcomer {
    nccl_comm_t *published, *made; /* the program's handle, and where NCCL puts it */
    comm_t *comm, *parent;         /* held */
    unsigned ticket;               /* its place among the parent's children */
    uint64_t key;
    bool has_config, made_busy;
    bool shares; /* its parent's resources */
    kept_config_t config;
    struct newcomer *next;
} newcomer_t;

struct creation {
    uint64_t id;
    turn_t turn;
    newcomer_t *newcomers;
    bool in_background, has_worker, cancelled;
    int result;
    creation_t *next;

    pthread_t worker;
    sem_t asked, answered;
    const request_t *request; /* for the worker to make; NULL ends its group */
    nccl_comm_t *made;
    gpu_context_t context;
};

#define EACH_NEWCOMER(one, creation)                                                               \
    for (newcomer_t * (one) = (creation)->newcomers; (one); (one) = (one)->next)

static uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a ^ a >> 31) * UINT64_C(0x9e3779b97f4a7c15) + b;
    return (x ^ x >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
}

static void enlist(newcomer_t *one) {
    if (one->comm || !*one->made || !(one->comm = comm_get_new(*one->made)))
        return;
    one->comm->key = one->key;
    one->comm->has_config = one->has_config;
    nccl_keep_config(&one->comm->config, &one->config.config);
}

/* ---- Finishing ---- */

static int await_nccl(const creation_t *creation) {
    EACH_NEWCOMER(one, creation) {
        TRY_NCCL(one->parent ? comm_settle(one->parent) : NCCL_SUCCESS);
        enlist(one);
        TRY_NCCL(one->comm ? comm_settle(one->comm) : NCCL_SUCCESS);
    }
    return NCCL_SUCCESS;
}

static nccl_rules_t rules_of(const comm_t *comm) {
    return comm->has_config ? nccl_rules(&comm->config.config) : (nccl_rules_t){0};
}

/* NCCL runs the calls of communicators that share resources one after another. A parent starts the
 * shared order when it is made, so that a child's first call follows the parent's earlier ones. */
static void share_order(const newcomer_t *one) {
    redop_comm_t own = one->comm ? atomic_load(&one->comm->redop) : NULL;
    if (!own)
        return;
    const nccl_rules_t rules = rules_of(one->comm);
    redop_comm_t with = one->shares ? atomic_load(&one->parent->redop) : NULL;
    if (with || rules.may_share || rules.shares_when_shrunk)
        atomic_store(&one->comm->late_error,
                     report(redop_comm_share_order(own, with ? with : own)));
}

static void set_up(creation_t *creation) {
    comm_t **comms = NULL;
    size_t count = 0;
    EACH_NEWCOMER(one, creation) {
        comm_t **grown = one->comm ? array_grow((void *)comms, count, sizeof(comm_t *)) : NULL;
        if (!grown)
            continue;
        (comms = grown)[count++] = one->comm;
        if (one->parent)
            comm_adopt_child(one->parent, one->comm);
    }
    if (count)
        turn_await(&creation->turn);
    connect_new(comms, count);
    EACH_NEWCOMER(one, creation) { share_order(one); }
    free((void *)comms);
}

/* Returns false for a child whose parent was aborted meanwhile. The program has no handle to abort
 * it by, so this does. */
static bool publish(newcomer_t *one) {
    bool is_orphan = one->parent && one->comm && !*one->published && comm_is_stopped(one->comm);
    nccl_comm_t child = one->comm ? one->comm->nccl : NULL;
    if (one->parent)
        comm_adopt_child(one->parent, NULL);
    if (one->parent && child && !is_orphan && !*one->published)
        __atomic_store_n(one->published, child, __ATOMIC_RELEASE);
    if (one->made_busy)
        comm_set_busy(one->comm, false);
    if (!is_orphan) {
        comm_release(one->comm);
        return true;
    }
    comm_abort(one->comm);
    real.CommAbort(child);
    comm_dispose_aborted(one->comm);
    return false;
}

static int finish(creation_t *creation, int result) {
    if (accepted(result) && (result = await_nccl(creation)) == NCCL_SUCCESS)
        set_up(creation);
    turn_leave(&creation->turn);
    while (creation->newcomers) {
        newcomer_t *one = creation->newcomers;
        creation->newcomers = one->next;
        if (!publish(one))
            result = report(FAIL(REDOP_ABORTED, "the parent communicator has been aborted"));
        if (one->parent) {
            one->parent->child = NULL;
            atomic_fetch_add(&one->parent->children_made, 1);
        }
        if (one->parent && creation->in_background)
            comm_set_busy(one->parent, false);
        comm_release(one->parent);
        free(one);
    }
    return result;
}

static void *finish_in_background(void *data) {
    creation_t *creation = data;
    finish(creation, creation->result);
    free(creation);
    return NULL;
}

/* ---- Workers ---- */

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

/* Children of one parent may share its connections, so they are made in the order of the calls. */
static void await_elder_children(const creation_t *creation) {
    EACH_NEWCOMER(one, creation) {
        while (one->parent && atomic_load(&one->parent->children_made) != one->ticket)
            sleep_microseconds(100);
    }
}

static bool has_lost_a_parent(const creation_t *creation) {
    EACH_NEWCOMER(one, creation) {
        if (one->parent && atomic_load(&one->parent->aborted))
            return true;
    }
    return false;
}

static void *work(void *data) {
    creation_t *creation = data;
    real.GroupStart();
    for (wait_for(&creation->asked); creation->request; wait_for(&creation->asked)) {
        if (creation->context) /* NCCL takes the calling thread's device. */
            cu.CtxSetCurrent(creation->context);
        creation->result = creation->request->call(creation->request, creation->made);
        sem_post(&creation->answered);
    }
    await_elder_children(creation);
    if (creation->cancelled) /* Only a refused call makes NCCL drop a group. */
        real.Send(NULL, 0, NCCL_BYTE, 0, NULL, NULL);
    /* Even dropping the group would touch a parent that NCCL has freed. */
    int result = has_lost_a_parent(creation) ? NCCL_REMOTE_ERROR : real.GroupEnd();
    creation->result = finish(creation, result);
    if (creation->in_background) {
        wait_for(&creation->asked);
        free(creation);
    }
    return NULL;
}

static int call_on_worker(creation_t *creation, const request_t *request, nccl_comm_t *made) {
    creation->request = request;
    creation->made = made;
    creation->context = NULL;
    if (driver_in_use())
        cu.CtxGetCurrent(&creation->context);
    sem_post(&creation->asked);
    wait_for(&creation->answered);
    return creation->result;
}

/* ---- Calls ---- */

static creation_t *find_or_add(creation_t **list, uint64_t id, uint64_t turn, bool in_background) {
    creation_t **link = list;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    creation_t *creation = *link ? *link : calloc(1, sizeof *creation);
    if (*link || !creation)
        return creation;
    *creation = (creation_t){
        .id = id, .turn.key = turn, .in_background = in_background, .has_worker = link != list};
    sem_init(&creation->asked, 0, 0);
    sem_init(&creation->answered, 0, 0);
    if (!creation->has_worker || pthread_create(&creation->worker, NULL, work, creation) == 0)
        return *link = creation;
    free(creation);
    return NULL;
}

/* As in NCCL, a child that is given no config takes its parent's. */
static const nccl_config_t *config_of(const request_t *request, const comm_t *parent) {
    return request->config || !parent || !parent->has_config ? request->config
                                                             : &parent->config.config;
}

static void welcome(creation_t *creation, newcomer_t *one, const request_t *request, int index,
                    comm_t *parent) {
    const nccl_config_t *config = config_of(request, parent);
    one->published = &request->made[index];
    one->made = parent ? &parent->child : one->published;
    one->key = request->key;
    one->has_config = config || !parent;
    nccl_keep_config(&one->config, config);
    if (parent && (one->parent = comm_get(parent->nccl))) {
        one->ticket = parent->children_asked++;
        parent->splits += request->origin == BY_SPLIT;
        one->shares = !comm_is_stopped(parent) &&
                      (request->origin == BY_SPLIT
                           ? rules_of(parent).may_share
                           : request->origin == BY_SHRINK && rules_of(parent).shares_when_shrunk);
        if (request->origin != BY_GROWTH)
            one->key = mix(mix(parent->key, parent->splits), request->key);
        /* NCCL hands a grown communicator over at once, and a child once it is ready. */
        *one->published = request->origin == BY_GROWTH ? parent->child : NULL;
    }
    enlist(one);
    one->next = creation->newcomers;
    creation->newcomers = one;
}

static int add_to(creation_t **list, const request_t *request, comm_t *parent, bool is_alone) {
    bool has_own_key = !parent || request->origin == BY_GROWTH;
    bool blocks = has_own_key ? nccl_rules(config_of(request, parent)).blocking
                              : !comm_is_non_blocking(parent);
    uint64_t id =
        has_own_key ? request->key
                    : mix(parent->key, request->origin == BY_SPLIT ? parent->splits : request->key);
    creation_t *creation = find_or_add(list, id, has_own_key ? id : parent->key, !blocks);
    if (!creation)
        return report(FAIL_NO_MEMORY());
    if (is_alone)
        turn_join(&creation->turn);
    nccl_comm_t *made = parent ? &parent->child : request->made;
    if (parent)
        parent->child = NULL;
    int result = creation->has_worker ? call_on_worker(creation, request, made)
                                      : request->call(request, made);
    /* Without memory for a newcomer, its set-up is left to its first served call. */
    newcomer_t *one;
    for (int i = 0; accepted(result) && i < request->count && (one = calloc(1, sizeof *one)); i++)
        welcome(creation, one, request, i, parent);
    if (parent && !accepted(result))
        *request->made = NULL;
    return result;
}

/* The program then sees ncclInProgress until set-up has ended too. */
static void mark_busy(const creation_t *creation) {
    EACH_NEWCOMER(one, creation) {
        if (one->parent && creation->in_background)
            comm_set_busy(one->parent, true);
        if ((one->made_busy = one->comm && creation->in_background))
            comm_set_busy(one->comm, true);
    }
}

int creation_add(creation_t **group, const request_t *request) {
    if (!request->made) /* NCCL says so. */
        return request->call(request, NULL);
    creation_t *alone = NULL;
    comm_t *parent = request->parent ? comm_get(request->parent) : NULL;
    int result = request->parent && !parent
                     ? report(FAIL_NO_MEMORY())
                     : add_to(group ? group : &alone, request, parent, !group);
    comm_release(parent);
    if (!alone)
        return result;
    mark_busy(alone);
    return creations_finish(alone, result);
}

void creations_start(creation_t *group, bool refused) {
    for (creation_t *creation = group; creation; creation = creation->next) {
        turn_join(&creation->turn);
        mark_busy(creation);
    }
    for (creation_t *creation = group; creation; creation = creation->next) {
        creation->cancelled = refused;
        creation->request = NULL;
        sem_post(&creation->asked);
    }
}

/* Returns NCCL_IN_PROGRESS if a thread has taken the creation over. */
static int finish_one(creation_t *creation, int ended) {
    pthread_t thread;
    if (creation->has_worker && creation->in_background) {
        pthread_detach(creation->worker);
        sem_post(&creation->asked);
        return NCCL_IN_PROGRESS;
    }
    if (creation->has_worker) {
        pthread_join(creation->worker, NULL);
    } else {
        creation->result = ended;
        if (creation->in_background && accepted(ended) &&
            pthread_create(&thread, NULL, finish_in_background, creation) == 0) {
            pthread_detach(thread);
            return ended;
        }
        creation->result = finish(creation, ended);
    }
    int result = report_nccl(creation->result);
    free(creation);
    return result;
}

int creations_finish(creation_t *group, int ended) {
    int result = NCCL_SUCCESS;
    for (creation_t *next; group; group = next) {
        next = group->next;
        result = first_failure(result, finish_one(group, ended));
    }
    return result;
}
