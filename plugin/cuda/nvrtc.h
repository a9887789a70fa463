/* Finding and calling NVRTC. */
#ifndef REDOP_CUDA_NVRTC_H
#define REDOP_CUDA_NVRTC_H

#include "base/error.h"
#include "base/files.h"

/* As 1000 * major + 10 * minor, like the driver's. */
redop_status_t nvrtc_version(int *version);

/* The options but for the target, ending in NULL. */
extern const char *const nvrtc_options[];

/* Added to an `sm`: for that architecture alone, as sm_100a. */
enum { SM_SPECIFIC = 1 << 12 };

/* Machine code for `sm`. PTX instead if `sm` is 0, or newer than this NVRTC. A compile error leaves
 * the compiler's log as the thread's message. */
redop_status_t nvrtc_compile(blob_t *image, const char *unit, int sm);

#endif
