#include "mpi/dropin/channel.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>

static _Atomic(MPI_Comm) comm = MPI_COMM_NULL;
static int own_rank, greatest_tag;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *claimed; /* a tree whose keys are the tags themselves */
static int claimed_count, latest_tag;

MPI_Comm channel(void) { return comm; }

redop_status_t channel_open(void) {
    MPI_Comm made;
    int *bound, found = 0;
    TRY(mpi_status(PMPI_Comm_dup(MPI_COMM_WORLD, &made), "MPI_Comm_dup"));
    PMPI_Comm_set_errhandler(made, MPI_ERRORS_RETURN);
    PMPI_Comm_set_name(made, "redop");
    PMPI_Comm_rank(made, &own_rank);
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&bound, &found);
    greatest_tag = found ? *bound : 32767;
    comm = made;
    return REDOP_OK;
}

void channel_close(void) {
    MPI_Comm closed = atomic_exchange(&comm, MPI_COMM_NULL);
    real.Comm_free(&closed);
}

static int compare_keys(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void *key_of(int tag) { return (void *)(uintptr_t)tag; } // NOLINT(performance-no-int-to-ptr)

/* Tags go round, so that a message of a failed call is long gone when its tag comes up again. */
redop_mpi_address_t channel_claim(void) {
    redop_mpi_address_t address = {0, 0};
    pthread_mutex_lock(&lock);
    if (channel() != MPI_COMM_NULL && claimed_count < greatest_tag) {
        do
            latest_tag = latest_tag % greatest_tag + 1;
        while (tfind(key_of(latest_tag), &claimed, compare_keys));
        if (tsearch(key_of(latest_tag), &claimed, compare_keys))
            address = (redop_mpi_address_t){own_rank, latest_tag};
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
