/* Ops by name. Nothing is ever removed, so a pointer from here stays valid without a lock. */
#ifndef REDOP_OP_REGISTRY_H
#define REDOP_OP_REGISTRY_H

#include <pthread.h>
#include <redop/detail/host_form.h>
#include <stdatomic.h>

#include "op/types.h"

enum {
    OP_LEAST_BY_MASK = 1, /* integers run as minmax, so there is one kernel per width */
    OP_GREATEST_BY_MASK = 2,
    OP_DIVIDES = 4,     /* its argument is optional, and may not be zero */
    OP_AVERAGES = 8,    /* takes at most MAX_AVERAGED sources */
    OP_KEEPS_BITS = 16, /* floats run as integers unless they are being widened */
    OP_BUILT_IN = 32,
    OP_ARGMIN_ON_INTEGERS = 64, /* which have no NaN */
    OP_ARGMAX_ON_INTEGERS = 128,
    OP_ADDS = 256, /* and so can take the int8 wire */

    MAX_AVERAGED = 65536,
    MAX_OP_NAME = 63,
};

/* An op as one of <redop/atomic.cuh>. */
typedef struct {
    const char *name; /* NULL if it has no such form */
    bool adds, rounds;
    bool has_vector; /* on 16-bit floats, from sm_90 */
} atomic_form_t;

typedef struct definition {
    const char *name, *summary;
    const char *source;  /* what the compilers get */
    const char *text;    /* a user's source without what names its file, or NULL */
    const char *refusal; /* why a user's op may not run, or NULL */
    unsigned takes, compiled, traits;
    atomic_form_t atomic;
    const char *switch_form; /* its combine as a redop::multimem::op, or NULL */
    uint32_t signature;      /* equal on ranks that run the same code */
    _Atomic(struct variant *) variants;
} definition_t;

/* A definition for one type and output, and the code compiled for it so far. */
typedef struct variant {
    definition_t *definition;
    const type_t *type;
    bool f32_output;
    redop_layout_t layout; /* out_size allows for f32_output */
    _Atomic(const redop_host_form_t *) host_form;
    const redop_host_form_t *plain_sum; /* for a mean that has cpu/mean.h's shortcut, or NULL */
    _Atomic(struct loaded_kernel *) kernels;
    struct variant *next;
} variant_t;

/* Compiled code is known by this, wherever the file was. */
static inline const char *definition_text(const definition_t *definition) {
    return definition->text ? definition->text : definition->source;
}

redop_status_t registry_find(definition_t **definition, const char *name);
bool registry_has(const char *name);
redop_status_t registry_check_name(const char *name);

/* Adds a user's op, for all types. If it succeeds it keeps the three texts, and copies the name. */
redop_status_t registry_add(const definition_t *given);

variant_t *registry_find_variant(definition_t *definition, const type_t *type, bool f32_output);
/* Publishes a copy of `described`, unless another thread has got there first. */
redop_status_t registry_add_variant(variant_t **variant, const variant_t *described);

/* NULL for an op that is not built in. */
const redop_host_form_t *registry_builtin_form(const definition_t *definition, const type_t *type);

#endif
