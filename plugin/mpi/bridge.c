/* Calls PMPI, so that a drop-in never sees redop's own traffic. */
#include "mpi/bridge.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/faults.h"

struct link {
    MPI_Comm members;                     /* for collectives */
    MPI_Comm comm;                        /* for messages */
    const redop_mpi_address_t *addresses; /* NULL where `comm` has the same ranks */
    bool borrows, owns_comm, tolerates_faults;
    int rank, ranks, posted;
    bool gathering;
    MPI_Request *requests;
    int capacity;
    MPI_Request idle; /* never completes; to test it drives MPI */
};

static const char *explain(int result) {
    static _Thread_local char text[MPI_MAX_ERROR_STRING];
    int length;
    if (result == MPI_SUCCESS)
        return NULL;
    return PMPI_Error_string(result, text, &length) == MPI_SUCCESS ? text : "unknown MPI error";
}

/* Communicators from a session need no MPI_Init, and MPI cannot be asked about sessions. */
static bool may_be_used(MPI_Comm comm) {
    int started = 0, finished = 0;
    PMPI_Initialized(&started);
    PMPI_Finalized(&finished);
#ifdef MPI_SESSION_NULL
    if (!started && comm != MPI_COMM_WORLD && comm != MPI_COMM_SELF)
        return true;
#endif
    (void)comm;
    return started && !finished;
}

/* The two families of MPI differ in every handle. The call that tells them apart takes none. */
static const char *other_mpi(void) {
    char *version = calloc(1, 16384); /* more than either's MPI_MAX_LIBRARY_VERSION_STRING */
    int length;
    if (!version)
        return "out of host memory";
    PMPI_Get_library_version(version, &length);
    bool is_open_mpi = strstr(version, "Open MPI") != NULL;
    free(version);
#ifdef OPEN_MPI
    return is_open_mpi ? NULL : "redop was built for Open MPI, and this program uses another MPI";
#else
    return is_open_mpi ? "redop was built for MPICH, and this program uses Open MPI" : NULL;
#endif
}

/* A dup would run the callbacks of the program's attributes. */
static const char *make_own_comm(link_t *link) {
    int result = PMPI_Comm_split(link->members, 0, link->rank, &link->comm);
    link->owns_comm = result == MPI_SUCCESS;
    return explain(link->owns_comm ? PMPI_Comm_set_errhandler(link->comm, MPI_ERRORS_RETURN)
                                   : result);
}

static const char *open_link(link_t **made, const void *mpi_comm, const void *channel, int *rank,
                             int *ranks) {
    const char *problem = channel ? NULL : other_mpi();
    if (problem)
        return problem;
    MPI_Comm members = *(const MPI_Comm *)mpi_comm;
    int inter = 0;
    if (members == MPI_COMM_NULL)
        return "the MPI_Comm is MPI_COMM_NULL";
    if (!channel && !may_be_used(members))
        return "MPI is not running; call MPI_Init first";
    if (PMPI_Comm_test_inter(members, &inter) != MPI_SUCCESS || inter)
        return "the MPI_Comm is not an intracommunicator";
    PMPI_Comm_rank(members, rank);
    PMPI_Comm_size(members, ranks);
    link_t *link = *made = malloc(sizeof *link);
    if (!link)
        return "out of host memory";
    *link = (link_t){.members = members,
                     .comm = channel ? *(const MPI_Comm *)channel : MPI_COMM_NULL,
                     .borrows = channel != NULL,
                     .tolerates_faults = faults_are_tolerated(),
                     .rank = *rank,
                     .ranks = *ranks,
                     .idle = MPI_REQUEST_NULL};
    if (!channel && !(problem = make_own_comm(link)))
        link->members = link->comm;
    return problem;
}

static const char *connect_link(link_t *link, const redop_mpi_address_t *addresses) {
    for (int r = 0; r < link->ranks; r++)
        if (addresses[r].tag == 0 || addresses[r].channel != addresses[0].channel)
            return make_own_comm(link);
    link->addresses = addresses;
    return NULL;
}

static void close_link(link_t *link) {
    bool mpi_runs = link->borrows || may_be_used(link->comm); /* a borrower closes in good time */
    if (link->idle != MPI_REQUEST_NULL && mpi_runs) {
        PMPI_Grequest_complete(link->idle);
        PMPI_Request_free(&link->idle);
    }
    if (link->owns_comm && !link->gathering && mpi_runs)
        PMPI_Comm_free(&link->comm);
    free(link->requests);
    free(link);
}

static redop_mpi_address_t address_of(const link_t *link, int rank) {
    return link->addresses ? link->addresses[rank] : (redop_mpi_address_t){.rank = rank};
}

static bool make_room(link_t *link) {
    if (link->posted < link->capacity)
        return true;
    int capacity = link->capacity ? 2 * link->capacity : 64;
    MPI_Request *grown = realloc(link->requests, (size_t)capacity * sizeof(MPI_Request));
    link->requests = grown ? grown : link->requests;
    link->capacity = grown ? capacity : link->capacity;
    return grown != NULL;
}

static const char *count_request(link_t *link, int result) {
    link->posted += result == MPI_SUCCESS;
    return explain(result);
}

static const char *send_bytes(link_t *link, const void *from, size_t bytes, int peer) {
    if (!make_room(link))
        return "out of host memory";
    return count_request(link, PMPI_Isend(from, (int)bytes, MPI_BYTE, address_of(link, peer).rank,
                                          address_of(link, peer).tag, link->comm,
                                          &link->requests[link->posted]));
}

static const char *receive_bytes(link_t *link, void *to, size_t bytes, int peer) {
    if (!make_room(link))
        return "out of host memory";
    return count_request(link, PMPI_Irecv(to, (int)bytes, MPI_BYTE, address_of(link, peer).rank,
                                          address_of(link, link->rank).tag, link->comm,
                                          &link->requests[link->posted]));
}

static const char *all_gather(link_t *link, void *all, size_t bytes) {
    /* In Open MPI, a non-blocking one could be taken for a step of the program's MPI_Comm_idup. */
    if (link->borrows)
        return explain(
            PMPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, all, (int)bytes, MPI_BYTE, link->members));
    if (!make_room(link))
        return "out of host memory";
    link->gathering = true;
    return count_request(link, PMPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                                               link->comm, &link->requests[link->posted]));
}

static const char *known_fault(const link_t *link) {
    return link->tolerates_faults ? explain(fault_on(link->members)) : NULL;
}

static const char *test(link_t *link, bool *done) {
    int all = 0;
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE; /* GCC takes MPICH's for an empty array */
    int result = PMPI_Testall(link->posted, link->requests, &all, ignored);
    *done = all;
    if (all) {
        link->posted = 0;
        link->gathering = false;
    }
    return all || result != MPI_SUCCESS ? explain(result) : known_fault(link);
}

/* MPI lets no collective be cancelled or freed. */
static void abandon(link_t *link) {
    for (int i = 0; i < link->posted && !link->gathering; i++) {
        if (link->requests[i] != MPI_REQUEST_NULL) {
            PMPI_Cancel(&link->requests[i]);
            PMPI_Request_free(&link->requests[i]);
        }
    }
    link->posted = 0;
}

static int query_nothing(void *state, MPI_Status *status) {
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int free_nothing(void *state) { return query_nothing(state, NULL); }

static int cancel_nothing(void *state, int complete) {
    (void)complete;
    return free_nothing(state);
}

/* A probe would not do: with some networks it drives only their own messages. */
static const char *progress(link_t *link) {
    int done;
    if (link->idle == MPI_REQUEST_NULL)
        PMPI_Grequest_start(query_nothing, free_nothing, cancel_nothing, NULL, &link->idle);
    PMPI_Test(&link->idle, &done, MPI_STATUS_IGNORE);
    return known_fault(link);
}

__attribute__((visibility("default")))
const bridge_t redop_bridge = {open_link,  connect_link, close_link, send_bytes, receive_bytes,
                               all_gather, test,         abandon,    progress};
