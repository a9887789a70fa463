/* GPUs, contexts and pointers. */
#ifndef REDOP_CUDA_DEVICE_H
#define REDOP_CUDA_DEVICE_H

#include "cuda/driver.h"

enum { MAX_DEVICES = 256, OLDEST_SM = 75 };

typedef struct {
    gpu_context_t context;
    unsigned long long context_id; /* unlike the handle, never reused after a reset */
    int ordinal, sm, multiprocessors;
    bool reads_pageable, launches_early;
} device_t;

/* The device in its primary context, which is the one that the CUDA runtime and NCCL use. */
redop_status_t device_open(device_t *device, int ordinal) FOR_DROPINS(device_open);

/* The current context if it is on this device (any, if `ordinal` is negative), else as above. */
redop_status_t device_current(device_t *device, int ordinal) FOR_DROPINS(device_current);

/* Callers need not have set the device, and get their own context back. */
typedef struct {
    gpu_context_t previous;
    bool switched;
} device_scope_t;

redop_status_t device_enter(device_scope_t *scope, const device_t *device)
    FOR_DROPINS(device_enter);
void device_leave(const device_scope_t *scope) FOR_DROPINS(device_leave);

/* Makes the device current to the end of the enclosing block, or returns the failure. */
#define ON_DEVICE(device)                                                                          \
    __attribute__((cleanup(device_leave))) device_scope_t device_scope;                            \
    TRY(device_enter(&device_scope, device))

/* Lets this thread allocate and load while a stream is being captured. */
int relaxed_capture_enter(void);
void relaxed_capture_leave(int mode);

/* Zeroed host memory where kernels report what only they can see. Never freed, since one may write
 * at any time. */
typedef struct {
    void *bytes;
} report_page_t;

/* NULL until it is made. */
static inline void *report_page_bytes(const report_page_t *page) {
    return __atomic_load_n(&page->bytes, __ATOMIC_ACQUIRE);
}

/* Does nothing the second time. A device must be current. */
redop_status_t report_page_make(report_page_t *page);

bool stream_is_capturing(redop_stream_t stream);

/* The ordinal of the GPU whose memory this is, or -1. Never starts the driver. */
int pointer_device(const void *pointer) FOR_DROPINS(pointer_device);

typedef struct {
    uintptr_t start, end;
} mapped_range_t;

/* Refuses memory that would fault, and take the whole context with it. The device must be current.
 * CUDA is not asked about a buffer inside `last`, which is NULL or the range round an earlier
 * buffer that cannot have been freed. `last` then becomes the range round this one. */
redop_status_t check_device_buffer_near(mapped_range_t *last, const device_t *device,
                                        const void *buffer, size_t bytes, redop_stream_t stream,
                                        const char *what);

static inline redop_status_t check_device_buffer(const device_t *device, const void *buffer,
                                                 size_t bytes, redop_stream_t stream,
                                                 const char *what) {
    return check_device_buffer_near(NULL, device, buffer, bytes, stream, what);
}

#endif
