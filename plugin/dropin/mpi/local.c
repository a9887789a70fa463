/* MPI_Reduce_local, and calls on a communicator of one rank. */
#include "dropin/mpi/reduction.h"
#include "mpi/copy.h"

static redop_status_t fold_on_gpu(const bound_t *bound, const void *const *src, int nsrc, void *dst,
                                  size_t count) {
    device_t device;
    device_scope_t scope;
    TRY(device_current(&device, pointer_device(dst)));
    TRY(device_enter(&scope, &device));
    redop_status_t status = redop_fold(bound->op, src, nsrc, dst, count, NULL);
    if (status == REDOP_OK)
        status = CU(StreamSynchronize, NULL);
    device_leave(&scope);
    return status == REDOP_OK ? redop_fold_status() : status;
}

/* `room` holds the sources and then the result. */
static redop_status_t fold_copies(const bound_t *bound, redop_t op, char *room,
                                  const void *const *src, int nsrc, void *dst, size_t count) {
    char data[REDOP_MAX_ARGS_BYTES];
    if (bound->args.data && (bound->args.flags & REDOP_DATA_ON_DEVICE)) {
        redop_args_t args = {.size = sizeof args, .data = data, .data_size = bound->args.data_size};
        TRY(copy_anywhere(data, bound->args.data, args.data_size, NULL));
        TRY(redop_set_args(op, &args));
    }
    const void *copies[2];
    for (int k = 0; k < nsrc; k++, room += count * bound->info.input_size) {
        TRY(copy_anywhere(room, src[k], count * bound->info.input_size, NULL));
        copies[k] = room;
    }
    TRY(redop_fold_host(op, copies, nsrc, room, count));
    return copy_anywhere(dst, room, count * bound->info.output_size, NULL);
}

redop_status_t fold_anywhere(const bound_t *bound, const void *const *src, int nsrc, void *dst,
                             size_t count) {
    if (count == 0)
        return REDOP_OK;
    int home = pointer_device(dst);
    bool together = pointer_device(src[0]) == home; /* a second source is `dst` */
    if (together && home >= 0)
        return fold_on_gpu(bound, src, nsrc, dst, count);
    if (together && !(bound->args.flags & REDOP_DATA_ON_DEVICE))
        return redop_fold_host(bound->op, src, nsrc, dst, count);

    redop_t op = NULL;
    char *room = malloc(count * ((size_t)nsrc * bound->info.input_size + bound->info.output_size));
    redop_status_t status = room ? redop_clone(&op, bound->op) : FAIL_NO_MEMORY();
    if (status == REDOP_OK)
        status = fold_copies(bound, op, room, src, nsrc, dst, count);
    redop_destroy(op);
    free(room);
    return status;
}
