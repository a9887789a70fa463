#include "dropin/mpi/channel.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <sys/random.h>

enum { WORLD_NAME = 1 };

typedef struct listed {
    channel_t channel;
    struct listed *older;
} listed_t;

static _Atomic(MPI_Comm) world = MPI_COMM_NULL;
static _Atomic(listed_t *) newest; /* of sessions; the list only grows, until the last one ends */
static atomic_bool world_came_first;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *claimed; /* a tree whose keys are the tags themselves */
static int claimed_count, latest_tag, greatest_tag = 32767;

static void adopt(MPI_Comm comm, MPI_Comm with_tag_bound) {
    int *bound, found = 0;
    PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    PMPI_Comm_set_name(comm, "redop");
    PMPI_Comm_get_attr(with_tag_bound, MPI_TAG_UB, (void *)&bound, &found);
    pthread_mutex_lock(&lock);
    greatest_tag = found ? *bound : greatest_tag;
    pthread_mutex_unlock(&lock);
}

redop_status_t channel_open_world(void) {
    int first = newest == NULL;
#if defined(OPEN_MPI) && defined(MPI_SESSION_NULL)
    TRY(mpi_status(real.Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD),
                   "MPI_Allreduce"));
#endif
    world_came_first = first;
    MPI_Comm made;
    TRY(mpi_status(PMPI_Comm_dup(MPI_COMM_WORLD, &made), "MPI_Comm_dup"));
    adopt(made, MPI_COMM_WORLD);
    world = made;
    return REDOP_OK;
}

void channel_close_world(void) {
    MPI_Comm closed = atomic_exchange(&world, MPI_COMM_NULL);
    if (closed != MPI_COMM_NULL)
        real.Comm_free(&closed);
}

bool channel_is_common(void) { return world_came_first && world != MPI_COMM_NULL; }

channel_t channel_of_world(void) {
    MPI_Comm comm = world;
    return (channel_t){comm, comm == MPI_COMM_NULL ? 0 : WORLD_NAME};
}

bool ranks_lie_within(MPI_Comm inner, MPI_Comm outer) {
    MPI_Group members, all;
    int count, found = 0;
    PMPI_Comm_group(inner, &members);
    PMPI_Comm_group(outer, &all);
    PMPI_Group_size(members, &count);
    for (int rank = 0; rank < count && found != MPI_UNDEFINED; rank++)
        PMPI_Group_translate_ranks(members, 1, &rank, all, &found);
    PMPI_Group_free(&members);
    PMPI_Group_free(&all);
    return found != MPI_UNDEFINED;
}

static channel_t newest_covering(MPI_Comm comm) {
    const listed_t *listed = newest;
    while (listed && !ranks_lie_within(comm, listed->channel.comm))
        listed = listed->older;
    return listed ? listed->channel : (channel_t){MPI_COMM_NULL, 0};
}

channel_t channel_for(MPI_Comm comm) {
    return channel_of_world().name ? channel_of_world() : newest_covering(comm);
}

redop_status_t channel_cover(MPI_Comm comm) {
#if defined(OPEN_MPI) && defined(MPI_SESSION_NULL)
    /* The greatest of the ranks' names, the least, and a new one. */
    uint32_t have = newest_covering(comm).name, names[] = {have, ~have, 0};
    if (getrandom(&names[2], sizeof names[2], 0) < 0)
        names[2] = 0;
    TRY(mpi_status(real.Allreduce(MPI_IN_PLACE, names, 3, MPI_UINT32_T, MPI_MAX, comm),
                   "MPI_Allreduce"));
    if (names[0] && names[0] == (uint32_t)~names[1])
        return REDOP_OK;

    channel_t made = {.name = names[2] | 2 * WORLD_NAME};
    char tag[32];
    MPI_Group group;
    snprintf(tag, sizeof tag, "redop-%x", made.name);
    PMPI_Comm_group(comm, &group);
    int result =
        real.Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &made.comm);
    PMPI_Group_free(&group);
    TRY(mpi_status(result, "MPI_Comm_create_from_group"));
    adopt(made.comm, made.comm);
    listed_t *listed = malloc(sizeof *listed);
    if (!listed)
        return FAIL_NO_MEMORY();
    *listed = (listed_t){made, newest};
    while (!atomic_compare_exchange_weak(&newest, &listed->older, listed))
        continue;
#endif
    (void)comm;
    return REDOP_OK;
}

void channels_close_sessions(void) {
    for (listed_t *listed = atomic_exchange(&newest, NULL), *older; listed; listed = older) {
        older = listed->older;
        real.Comm_free(&listed->channel.comm);
        free(listed);
    }
}

static int compare_keys(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *key_of(int tag) { return (void *)(uintptr_t)tag; } // NOLINT(performance-no-int-to-ptr)

/* Tags go round, so that a message of a failed call is long gone when its tag comes up again. */
redop_mpi_address_t channel_claim(channel_t channel) {
    redop_mpi_address_t address = {0};
    int own_rank = 0;
    if (channel.name)
        PMPI_Comm_rank(channel.comm, &own_rank);
    pthread_mutex_lock(&lock);
    if (channel.name && claimed_count < greatest_tag) {
        do
            latest_tag = latest_tag % greatest_tag + 1;
        while (tfind(key_of(latest_tag), &claimed, compare_keys));
        if (tsearch(key_of(latest_tag), &claimed, compare_keys))
            address = (redop_mpi_address_t){channel.name, own_rank, latest_tag};
        claimed_count += address.tag != 0;
    }
    pthread_mutex_unlock(&lock);
    return address;
}

void channel_release(redop_mpi_address_t address) {
    pthread_mutex_lock(&lock);
    if (address.tag && tdelete(key_of(address.tag), &claimed, compare_keys))
        claimed_count--;
    pthread_mutex_unlock(&lock);
}
