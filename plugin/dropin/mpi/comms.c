/* The state is an attribute of the MPI_Comm: a duplicate starts without it, a reused handle cannot
 * find an old one's, and it goes when its owner is freed. */
#include "dropin/mpi/comms.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "dropin/mpi/channel.h"
#include "dropin/mpi/shortcut.h"
#include "dropin/mpi/state.h"

typedef struct attachment {
    redop_comm_t comm;
    redop_mpi_address_t address;
    bool spans_jobs;
    LIST_ENTRY(attachment) all;
} attachment_t;

/* A communicator that this thread is freeing. The program's delete callbacks may still reduce on
 * it, before ours has run or after, so its state stays until they are all done. */
typedef struct freeing {
    MPI_Comm comm;
    attachment_t *attachment;
    bool detached;
    struct freeing *outer;
} freeing_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, attachment) attachments, orphans;
static atomic_int key = MPI_KEYVAL_INVALID;
static atomic_bool has_merged;
static _Thread_local freeing_t *freeing;

static freeing_t *being_freed(MPI_Comm comm) {
    freeing_t *found = freeing;
    while (found && found->comm != comm)
        found = found->outer;
    return found;
}

bool comm_is_being_freed(void) { return freeing != NULL; }

static void disconnect(attachment_t *attachment) {
    shortcuts_forget();
    redop_comm_destroy(attachment->comm);
    channel_release(attachment->address);
    attachment->comm = NULL;
    attachment->address.tag = 0;
}

static void destroy(attachment_t *attachment) {
    pthread_mutex_lock(&lock);
    LIST_REMOVE(attachment, all);
    pthread_mutex_unlock(&lock);
    disconnect(attachment);
    free(attachment);
}

/* MPICH deletes a communicator's attributes when its last request ends. It may then hold a lock,
 * and to disconnect calls MPI, so that is left to destroy_orphans. */
static void orphan(attachment_t *attachment) {
    pthread_mutex_lock(&lock);
    LIST_REMOVE(attachment, all);
    LIST_INSERT_HEAD(&orphans, attachment, all);
    pthread_mutex_unlock(&lock);
}

static void destroy_orphans(void) {
    pthread_mutex_lock(&lock);
    attachment_t *first = LIST_FIRST(&orphans);
    LIST_INIT(&orphans);
    pthread_mutex_unlock(&lock);
    for (attachment_t *each = first, *next; each; each = next) {
        next = LIST_NEXT(each, all);
        disconnect(each);
        free(each);
    }
}

static int detach(MPI_Comm comm, int keyval, void *value, void *extra) {
    (void)keyval, (void)extra;
    freeing_t *deferred = being_freed(comm);
    shortcuts_forget(); /* before MPI can give the handle to another thread */
    if (deferred && deferred->attachment == value)
        deferred->detached = true;
    else if (((attachment_t *)value)->comm)
        orphan(value);
    else
        destroy(value);
    return MPI_SUCCESS;
}

static attachment_t *attached_to(MPI_Comm comm) {
    attachment_t *attachment = NULL;
    int found = 0;
    if (key != MPI_KEYVAL_INVALID)
        PMPI_Comm_get_attr(comm, key, (void *)&attachment, &found);
    return found ? attachment : NULL;
}

static bool has_strangers(MPI_Comm comm) {
    return has_merged && world_is_running() && !ranks_lie_within(comm, MPI_COMM_WORLD);
}

static redop_status_t find_attachment(attachment_t **found, MPI_Comm comm) {
    freeing_t *deferred = being_freed(comm);
    if ((*found = deferred ? deferred->attachment : attached_to(comm)))
        return REDOP_OK;
    attachment_t *made = *found = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    made->spans_jobs = has_strangers(comm);
    pthread_mutex_lock(&lock);
    int keyval = key, result = MPI_SUCCESS;
    if (keyval == MPI_KEYVAL_INVALID)
        result = PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, detach, &keyval, NULL);
    key = keyval;
    LIST_INSERT_HEAD(&attachments, made, all);
    pthread_mutex_unlock(&lock);
    if (deferred) {
        deferred->attachment = made;
        deferred->detached = true;
        return REDOP_OK;
    }
    return mpi_status(result == MPI_SUCCESS ? PMPI_Comm_set_attr(comm, keyval, made) : result,
                      "MPI_Comm_set_attr");
}

redop_status_t comm_find(redop_comm_t *found, MPI_Comm comm) {
    attachment_t *attachment;
    TRY(find_attachment(&attachment, comm));
    if (!attachment->comm) {
        destroy_orphans();
        channel_t channel =
            attachment->spans_jobs ? (channel_t){MPI_COMM_NULL, 0} : channel_for(comm);
        channel_release(attachment->address); /* of a set-up that failed */
        attachment->address = channel_claim(channel);
        TRY(redop_comm_borrow_mpi(&attachment->comm, &comm, &channel.comm, attachment->address));
    }
    *found = attachment->comm;
    return REDOP_OK;
}

bool comm_spans_jobs(MPI_Comm comm) {
    attachment_t *attachment;
    if (!has_merged)
        return false;
    return find_attachment(&attachment, comm) == REDOP_OK ? attachment->spans_jobs
                                                          : has_strangers(comm);
}

/* Only one thread is left by then. */
void comms_disconnect_all(void) {
    destroy_orphans();
    for (attachment_t *each = LIST_FIRST(&attachments); each; each = LIST_NEXT(each, all))
        disconnect(each);
}

void comms_forget(void) {
    shortcuts_forget();
    key = MPI_KEYVAL_INVALID;
}

static int free_with(int (*free_comm)(MPI_Comm *), MPI_Comm *comm) {
    if (!comm || *comm == MPI_COMM_NULL)
        return free_comm(comm);
    freeing_t own = {*comm, attached_to(*comm), false, freeing};
    freeing = &own;
    int result = free_comm(comm);
    freeing = own.outer;
    if (own.detached)
        destroy(own.attachment);
    destroy_orphans();
    return result;
}

int own_Comm_free(MPI_Comm *comm) { return free_with(real.Comm_free, comm); }

int own_Comm_disconnect(MPI_Comm *comm) { return free_with(real.Comm_disconnect, comm); }

/* Every intracommunicator that spans jobs stems from one of these, on each of its ranks. */
int own_Intercomm_merge(MPI_Comm inter, int high, MPI_Comm *merged) {
    has_merged = true;
    return real.Intercomm_merge(inter, high, merged);
}
