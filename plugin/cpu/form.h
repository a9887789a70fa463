/* The CPU form of a user's op: compiled by the system's C compiler, cached, and loaded. */
#ifndef REDOP_CPU_FORM_H
#define REDOP_CPU_FORM_H

#include "base/files.h"
#include "op/registry.h"

/* The shared object, from the cache or the compiler. */
redop_status_t host_form_image(blob_t *image, const definition_t *definition, const type_t *type);

redop_status_t host_form_compile(variant_t *variant);

/* Sets variant->host_form, if it is not set. */
static inline redop_status_t host_form_load(variant_t *variant) {
    return atomic_load(&variant->host_form) ? REDOP_OK : host_form_compile(variant);
}

#endif
