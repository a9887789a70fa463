#include "dropin/mpi/requests.h"

#include <dlfcn.h>
#include <pthread.h>

/* The requests of all pending work, side by side, so that one call to MPI tests them all. */
static struct {
    MPI_Request *requests;
    pending_t **owners;
    int *indices;
    MPI_Status *statuses;
    int capacity;
    atomic_int count;
} open;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool resize(void *address_of_array, int capacity, size_t element_size) {
    void **array = address_of_array, *grown = realloc(*array, (size_t)capacity * element_size);
    *array = grown ? grown : *array;
    return grown != NULL;
}

redop_status_t pending_add(pending_t *pending, MPI_Request request, int started) {
    TRY(mpi_status(started, "a message"));
    int count = open.count, capacity = count ? 2 * count : 64;
    if (count == open.capacity) {
        if (!resize(&open.requests, capacity, sizeof(MPI_Request)) ||
            !resize(&open.owners, capacity, sizeof(pending_t *)) ||
            !resize(&open.indices, capacity, sizeof(int)) ||
            !resize(&open.statuses, capacity, sizeof(MPI_Status))) {
            pending->holders++; /* MPI may yet write to its buffers, so they stay for good */
            return FAIL_NO_MEMORY();
        }
        open.capacity = capacity;
    }
    open.requests[count] = request;
    open.owners[count] = pending;
    open.count = count + 1;
    pending->open_requests++;
    return REDOP_OK;
}

static void let_go(pending_t *pending) {
    if (--pending->holders)
        return;
    free(pending->error.text);
    pending->release(pending);
}

static void step(pending_t *pending) {
    if (pending->advance && pending->error.status == REDOP_OK)
        error_save(&pending->error, pending->advance(pending));
    if (pending->open_requests)
        return;
    if (pending->ends_on_host && pending->error.status == REDOP_OK)
        error_save(&pending->error, pending->deliver(pending));
    MPI_Request outer = pending->outer;
    pending->ended = true;
    PMPI_Grequest_complete(outer);
    let_go(pending);
}

/* Drops the requests that are complete, and lists the work that has none left. */
static pending_t *collect(int completed, int result) {
    pending_t *ready = NULL;
    for (int k = completed - 1; k >= 0; k--) {
        pending_t *owner = open.owners[open.indices[k]];
        open.owners[open.indices[k]] = NULL;
        if (result != MPI_SUCCESS)
            error_save(&owner->error, mpi_status(open.statuses[k].MPI_ERROR, "a message"));
        if (--owner->open_requests == 0) {
            owner->next_ready = ready;
            ready = owner;
        }
    }
    int kept = 0;
    for (int i = 0, count = open.count; i < count; i++) {
        open.requests[kept] = open.requests[i];
        kept += (open.owners[kept] = open.owners[i]) != NULL;
    }
    open.count = kept;
    return ready;
}

/* MPI_Testsome drives MPI, which may come back here; the lock turns that away, and other threads.
 */
static int poll_all(void) {
    if (open.count == 0 || pthread_mutex_trylock(&lock) != 0)
        return 0;
    int completed = 0;
    int result = PMPI_Testsome(open.count, open.requests, &completed, open.indices, open.statuses);
    completed = completed == MPI_UNDEFINED ? 0 : completed;
    for (pending_t *ready = completed ? collect(completed, result) : NULL, *next; ready;
         ready = next) {
        next = ready->next_ready;
        step(ready);
    }
    pthread_mutex_unlock(&lock);
    return completed;
}

/* MPI raises what this gives. */
static int conclude_once(pending_t *pending) {
    if (!pending->ended)
        return MPI_SUCCESS;
    if (!pending->concluded && !pending->ends_on_host && pending->error.status == REDOP_OK)
        error_save(&pending->error, pending->deliver(pending));
    if (!pending->concluded && error_repeat(&pending->error) != REDOP_OK)
        report(pending->function);
    pending->concluded = true;
    return error_class_of(pending->error.status);
}

static int query(void *state, MPI_Status *status) {
    PMPI_Status_set_elements(status, MPI_BYTE, 0);
    PMPI_Status_set_cancelled(status, false);
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    return status->MPI_ERROR = conclude_once(state);
}

/* MPI_Request_free is not allowed on a collective, but Open MPI lets it pass once that is complete.
 */
static int drop(void *state) {
    pending_t *pending = state;
    conclude_once(pending);
    let_go(pending);
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

#ifdef OPEN_MPI

/* Open MPI's own non-blocking collectives are driven through the same hook. */
static int (*register_hook)(int (*hook)(void));

static void find_hook(void) {
    void *found = dlsym(RTLD_DEFAULT, "opal_progress_register");
    memcpy(&register_hook, &found, sizeof found);
}

bool requests_advance_by_themselves(void) { return true; }

/* Earlier calls then finish while later ones start, and do not all need scratch at once. */
static void catch_up(bool takes_steps) {
    for (int turn = 0; takes_steps && turn < 4; turn++)
        poll_all();
}

/* The hook goes when MPI ends, and a session may start MPI again. To register it twice does
 * nothing. */
static redop_status_t start_outer(pending_t *pending) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_hook);
    if (!register_hook || (open.count == 0 && register_hook(poll_all) != 0))
        return FAIL(REDOP_MISSING, "this Open MPI takes no progress hook; set REDOP_POLICY=fast");
    return mpi_status(PMPI_Grequest_start(query, drop, cancel, pending, &pending->outer),
                      "MPI_Grequest_start");
}

#else

bool requests_advance_by_themselves(void) { return false; }

/* MPICH polls each request of an array in turn, and one poll tests them all. A pause as long as the
 * poll keeps the cost of a long array linear. */
static void poll_sparingly(void) {
    static _Atomic double next_poll;
    const int few = 64;
    double start = open.count > few ? seconds_now() : 0;
    if (start && start < next_poll)
        return;
    poll_all();
    if (start)
        next_poll = 2 * seconds_now() - start;
}

static int poll_one(void *state, MPI_Status *status) {
    (void)status;
    if (!((pending_t *)state)->ended)
        poll_sparingly();
    return MPI_SUCCESS;
}

/* MPICH polls in every call that completes a request, but not in these. */
int own_Request_get_status(MPI_Request request, int *flag, MPI_Status *status) {
    poll_sparingly();
    return real.Request_get_status(request, flag, status);
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40300000
typedef MPI_Request inspected_t; /* the standard has it const */
#else
typedef const MPI_Request inspected_t;
#endif

int own_Request_get_status_all(int count, inspected_t requests[], int *flag, MPI_Status *statuses) {
    poll_sparingly();
    return real.Request_get_status_all(count, requests, flag, statuses);
}

int own_Request_get_status_any(int count, inspected_t requests[], int *index, int *flag,
                               MPI_Status *status) {
    poll_sparingly();
    return real.Request_get_status_any(count, requests, index, flag, status);
}

int own_Request_get_status_some(int count, inspected_t requests[], int *done, int indices[],
                                MPI_Status *statuses) {
    poll_sparingly();
    return real.Request_get_status_some(count, requests, done, indices, statuses);
}

#endif

static int wait_for(int count, void **states, double timeout, MPI_Status *status) {
    (void)timeout;
    for (int i = 0; i < count; i++)
        poll_one(states[i], status);
    return MPI_SUCCESS;
}

/* Nothing else would free what earlier calls have gathered, until the program waits. */
static void catch_up(bool takes_steps) {
    (void)takes_steps;
    poll_sparingly();
}

static redop_status_t start_outer(pending_t *pending) {
    return mpi_status(
        PMPIX_Grequest_start(query, drop, cancel, poll_one, wait_for, pending, &pending->outer),
        "MPIX_Grequest_start");
}

#endif

int pending_start(pending_t *pending, const reduction_t *call, int started) {
    if (started != MPI_SUCCESS) {
        pending->release(pending);
        return started;
    }
    pending->function = call->function;
    pending->holders = 2; /* poll_all and MPI */
    pthread_mutex_lock(&lock);
    redop_status_t status = start_outer(pending);
    if (status == REDOP_OK)
        status = pending_add(pending, *call->request, MPI_SUCCESS);
    *call->request = status == REDOP_OK ? pending->outer : MPI_REQUEST_NULL;
    bool takes_steps = pending->advance;
    pthread_mutex_unlock(&lock);
    catch_up(takes_steps);
    return conclude(call, status);
}
