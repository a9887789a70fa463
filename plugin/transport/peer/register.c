#include "transport/peer/register.h"

#include "base/log.h"
#include "base/util.h"
#include "transport/gpu/agree.h"

const registration_t *registration_holding(const gpu_comm_t *comm, const void *buffer,
                                           size_t bytes) {
    for (size_t i = 0; i < comm->peer->registration_count; i++) {
        const registration_t *registration = &comm->peer->registrations[i];
        size_t offset = (uintptr_t)buffer - (uintptr_t)registration->base;
        if (registration->is_direct && offset < registration->bytes &&
            bytes <= registration->bytes - offset)
            return registration;
    }
    return NULL;
}

static void close_ipc(void **opened) {
    for (int r = 0; r < MAX_PEERS; r++) {
        if (opened[r])
            cu.IpcCloseMemHandle(opened[r]);
        opened[r] = NULL;
    }
}

typedef struct {
    gpu_ipc_handle_t handle;
    char *address;
    size_t offset; /* of `address` in the allocation that the handle names */
} offer_t;

static redop_status_t make_offer(offer_t *offer) {
    char *start;
    size_t size;
    TRY(CU(MemGetAddressRange, &start, &size, offer->address));
    offer->offset = (size_t)(offer->address - start);
    return CU(IpcGetMemHandle, &offer->handle, start);
}

static redop_status_t take_offers(const gpu_comm_t *comm, const offer_t *offers, char **mapped,
                                  void **opened) {
    for (int r = 0; r < comm->base.ranks; r++) {
        gpu_context_t context = comm->peer->contexts[r];
        int result = !context ? cu.IpcOpenMemHandle(&opened[r], offers[r].handle, GPU_IPC_LAZY_PEER)
                     : context != comm->device.context ? cu.CtxEnablePeerAccess(context, 0)
                                                       : 0;
        if (result != GPU_PEER_ALREADY_ENABLED)
            TRY(driver_status(result, "mapping a peer's buffer"));
        mapped[r] = opened[r] ? (char *)opened[r] + offers[r].offset : offers[r].address;
    }
    return REDOP_OK;
}

/* To the caller, a refusal by CUDA here only means that this memory cannot be shared. */
static redop_status_t as_unsupported(redop_status_t status) {
    return status == REDOP_CUDA ? REDOP_UNSUPPORTED : status;
}

/* Collective. Each rank offers memory from cudaMalloc, and gets every rank's as it can use it. */
static redop_status_t map_by_ipc(gpu_comm_t *comm, void *address, char **mapped, void **opened) {
    offer_t offer = {.address = address}, offers[MAX_PEERS];
    TRY(agree(comm, as_unsupported(make_offer(&offer)), &offer, offers, sizeof offer));
    redop_status_t status = as_unsupported(take_offers(comm, offers, mapped, opened));
    status = agree(comm, status, NULL, NULL, 0);
    if (status != REDOP_OK)
        close_ipc(opened);
    return status;
}

void window_deregister(gpu_comm_t *comm, void *window) {
    /* After a failure the caller may already have aborted its communicator, which frees windows. */
    if (window && !gpu_failure(&comm->base))
        nccl_settle(comm->nccl, nccl.CommWindowDeregister(comm->nccl, window),
                    comm_deadline(&comm->base));
}

static void unmap(gpu_comm_t *comm, registration_t *registration) {
    close_ipc(registration->opened);
    window_deregister(comm, registration->window);
}

void registration_release(gpu_comm_t *comm, registration_t *registration) {
    unmap(comm, registration);
    *registration = comm->peer->registrations[--comm->peer->registration_count];
}

redop_status_t window_addresses(const gpu_comm_t *comm, void *window, char **mapped) {
    if (!window || !nccl.GetPeerDevicePointer)
        return FAIL(REDOP_UNSUPPORTED,
                    "NCCL gives no peer addresses for this window (it takes 2.29.2)");
    for (int r = 0; r < comm->base.ranks; r++)
        if (nccl.GetPeerDevicePointer(window, 0, r, &mapped[r]) != NCCL_SUCCESS || !mapped[r])
            return FAIL(REDOP_UNSUPPORTED, "NCCL's window does not reach rank %d", r);
    return REDOP_OK;
}

static redop_status_t check_window_memory(char *buffer) {
    unsigned long long handle;
    if (!nccl.GetPeerDevicePointer || cu.MemRetainAllocationHandle(&handle, buffer) != 0)
        return FAIL(REDOP_UNSUPPORTED,
                    "this memory cannot be shared; register memory from cudaMalloc, "
                    "or from ncclMemAlloc with NCCL 2.29.2 or later, on all ranks");
    cu.MemRelease(handle);
    return REDOP_OK;
}

static redop_status_t map_by_window(gpu_comm_t *comm, registration_t *made, char **mapped) {
    TRY(agree(comm, check_window_memory(made->base), NULL, NULL, 0));
    int result =
        nccl.CommWindowRegister(comm->nccl, made->base, made->bytes, &made->window, NCCL_SYMMETRIC);
    TRY(nccl_status(nccl_settle(comm->nccl, result, comm_deadline(&comm->base)),
                    "ncclCommWindowRegister"));
    return window_addresses(comm, made->window, mapped);
}

static redop_status_t check_request(const buffer_request_t *request) {
    const gpu_comm_t *comm = gpu_comm(request->comm);
    peer_t *peer = comm->peer;
    if (!request->buffer || request->bytes == 0)
        return FAIL(REDOP_INVALID, "cannot register a NULL or empty buffer");
    if (pointer_device(request->buffer) != comm->device.ordinal)
        return FAIL(REDOP_INVALID, "a registered buffer must be memory of the communicator's GPU");
    TRY(check_device_buffer(&comm->device, request->buffer, request->bytes, comm->stream,
                            "the buffer to register"));
    registration_t *grown =
        array_grow(peer->registrations, peer->registration_count, sizeof *grown);
    peer->registrations = grown ? grown : peer->registrations;
    return grown ? REDOP_OK : FAIL_NO_MEMORY();
}

static redop_status_t map_buffers(const buffer_request_t *request, registration_t *made,
                                  char **mapped) {
    gpu_comm_t *comm = gpu_comm(request->comm);
    redop_status_t status = check_request(request);
    if (request->adopts)
        return status != REDOP_OK ? status : window_addresses(comm, request->window, mapped);
    TRY(agree(comm, status, NULL, NULL, 0)); /* or it would pass for memory that IPC cannot map */
    status = map_by_ipc(comm, made->base, mapped, made->opened);
    return status == REDOP_UNSUPPORTED ? map_by_window(comm, made, mapped) : status;
}

/* Where this rank sees each rank's buffer. */
typedef struct {
    char *mapped[MAX_PEERS];
    size_t place[2];
} view_t;

/* NCCL finds a peer's part of a window by this rank's own offsets: into its allocation, and into
 * the range that NCCL has reserved. So the addresses hold only if those are equal on all ranks. */
static redop_status_t find_place(view_t *view, const char *buffer) {
    char *allocation, *range;
    size_t size;
    TRY(CU(MemGetAddressRange, &allocation, &size, buffer));
    TRY(CU(PointerGetAttribute, &range, GPU_POINTER_START, view->mapped[0]));
    view->place[0] = (size_t)(buffer - allocation);
    view->place[1] = (size_t)(view->mapped[0] - range);
    return REDOP_OK;
}

/* Each rank learns where the others see its buffer, and tells them so at the start of a call. The
 * kernel then needs no table of registrations. */
redop_status_t peer_register(const buffer_request_t *request) {
    gpu_comm_t *comm = gpu_comm(request->comm);
    TRY(CU(CtxSetCurrent, comm->device.context));
    relaxed_capture_enter();
    registration_t made = {
        .base = request->buffer, .bytes = request->bytes, .is_adopted = request->adopts};
    view_t own = {.place = {0}}, views[MAX_PEERS];
    redop_status_t status = map_buffers(request, &made, own.mapped);
    if (status == REDOP_OK && (made.window || made.is_adopted))
        status = find_place(&own, made.base);
    own.mapped[comm->base.rank] = made.base; /* an alias would hide that a call is in place */
    status = agree(comm, status, &own, views, sizeof own);
    if (status != REDOP_OK) {
        unmap(comm, &made);
        return status;
    }
    bool symmetric = true;
    for (int r = 0; r < comm->base.ranks; r++) {
        made.view[r] = (uintptr_t)views[r].mapped[comm->base.rank] - (uintptr_t)made.base;
        symmetric &= memcmp(views[r].place, own.place, sizeof own.place) == 0;
    }
    made.is_direct = symmetric && !comm->rules.forbids_direct;
    if (!symmetric)
        log_line("calls on the window at %p will be staged, because its offset differs among ranks",
                 request->buffer);
    comm->peer->registrations[comm->peer->registration_count++] = made;
    return REDOP_OK;
}

redop_status_t peer_deregister(redop_comm_t base, void *buffer) {
    gpu_comm_t *comm = gpu_comm(base);
    ON_DEVICE(&comm->device);
    for (size_t i = 0; i < comm->peer->registration_count; i++) {
        if (comm->peer->registrations[i].base == buffer) {
            int mode = relaxed_capture_enter();
            redop_status_t status =
                comm->peer->registrations[i].is_adopted ? REDOP_OK : order_drain(&comm->order);
            registration_release(comm, &comm->peer->registrations[i]);
            relaxed_capture_leave(mode);
            return status;
        }
    }
    return FAIL(REDOP_INVALID, "redop_comm_deregister: %p is not the start of a registered buffer",
                buffer);
}
