/* Which built-in ops' own kernels a user's jobs need, beyond the common ones. An empty file in the
 * cache says so, and later communicators load that kernel in advance. */
#ifndef REDOP_CUDA_WANTED_H
#define REDOP_CUDA_WANTED_H

#include "cuda/kernels.h"

void kernel_note_wanted(const kernel_key_t *key);
bool kernel_is_wanted(const kernel_key_t *key);

#endif
