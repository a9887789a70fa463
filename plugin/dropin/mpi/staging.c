#include "dropin/mpi/staging.h"

#include "mpi/copy.h"

/* The last element's padding may lie outside the buffer. */
static size_t span_of(const element_t *padded, size_t count) {
    return (count - 1) * padded->size + padded->size / 2 + sizeof(int);
}

/* A pair is a value and then, half way along, an int. Constant sizes make these plain moves. */
static void copy_fields(char *to, const char *from, size_t count, const element_t *padded) {
    for (size_t at = 0; padded->size == 16 && at < 16 * count; at += 16)
        memcpy(to + at, from + at, 8 + sizeof(int));
    for (size_t at = 0; padded->size == 8 && at < 8 * count; at += 8) {
        memcpy(to + at, from + at, sizeof(short));
        memcpy(to + at + 4, from + at + 4, sizeof(int));
    }
}

static redop_status_t copy_in(char **copy, const char *from, size_t count, size_t size,
                              const element_t *padded) {
    if (!(*copy = padded ? calloc(count, size) : malloc(count * size)))
        return FAIL_NO_MEMORY();
    if (!padded || pointer_device(from) >= 0)
        return copy_anywhere(*copy, from, padded ? span_of(padded, count) : count * size, NULL);
    copy_fields(*copy, from, count, padded);
    return REDOP_OK;
}

static bool clashes(const staged_t *staged, const served_t *served) {
    const redop_info_t *info = &served->bound->info;
    uintptr_t input = (uintptr_t)staged->input, output = (uintptr_t)staged->output;
    bool overlap = input - output < staged->outputs * info->output_size ||
                   output - input < served->share.inputs * info->input_size;
    return overlap && (info->input_size != info->output_size ||
                       output != input + served->share.first * info->input_size);
}

redop_status_t stage(staged_t *staged, const served_t *served, bool on_host) {
    const share_t *share = &served->share;
    const redop_info_t *info = &served->bound->info;
    const element_t *padded = served->element->padded ? served->element : NULL;
    bool same_size = info->input_size == info->output_size, local = served->call->kind == LOCAL;
    *staged = (staged_t){.input = share->input,
                         .output = share->outputs ? served->call->recv : NULL,
                         .recv = served->call->recv,
                         .outputs = share->outputs,
                         .output_size = info->output_size,
                         .padded = same_size ? padded : NULL};
    if (share->inputs && (padded || (on_host && pointer_device(share->input) >= 0))) {
        TRY(copy_in(&staged->input_copy, share->input, share->inputs, info->input_size, padded));
        staged->input = staged->input_copy;
    }
    if (!share->outputs || !(staged->padded || clashes(staged, served) ||
                             (on_host && pointer_device(staged->recv) >= 0)))
        return REDOP_OK;
    if (local) /* the output is an input too */
        TRY(copy_in(&staged->output_copy, staged->recv, share->outputs, info->output_size, padded));
    else if (staged->input_copy && same_size)
        staged->output = staged->input_copy + share->first * info->input_size;
    else if (!(staged->output_copy = malloc(share->outputs * info->output_size)))
        return FAIL_NO_MEMORY();
    if (staged->output_copy)
        staged->output = staged->output_copy;
    return REDOP_OK;
}

/* The padding goes to the host and back, as it does in an MPI that knows of devices. */
static redop_status_t deliver_fields_to_device(const staged_t *staged) {
    size_t bytes = span_of(staged->padded, staged->outputs);
    char *whole = malloc(bytes);
    redop_status_t status =
        whole ? copy_anywhere(whole, staged->recv, bytes, NULL) : FAIL_NO_MEMORY();
    if (status == REDOP_OK) {
        copy_fields(whole, staged->output, staged->outputs, staged->padded);
        status = copy_anywhere(staged->recv, whole, bytes, NULL);
    }
    free(whole);
    return status;
}

redop_status_t staged_deliver(const staged_t *staged) {
    if (!staged->outputs || staged->output == staged->recv)
        return REDOP_OK;
    if (!staged->padded)
        return copy_anywhere(staged->recv, staged->output, staged->outputs * staged->output_size,
                             NULL);
    if (pointer_device(staged->recv) >= 0)
        return deliver_fields_to_device(staged);
    copy_fields(staged->recv, staged->output, staged->outputs, staged->padded);
    return REDOP_OK;
}
