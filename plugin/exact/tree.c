/* The contract's tree over arrays that arrive one at a time. It is a binary counter: level k holds
 * the sum of 2^k arrays whenever bit k of their number is set. */
#include "base/library.h"
#include "base/util.h"
#include "exact/gpu.h"

static const redop_type_t types[] = {REDOP_F32, REDOP_BF16, REDOP_F16, REDOP_E4M3, REDOP_E5M2};
static redop_t sums_to_f32[COUNT_OF(types)];

static redop_status_t make_sums(void) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        redop_args_t args = {.size = sizeof args, .flags = i ? REDOP_OUTPUT_F32 : 0};
        if (!sums_to_f32[i])
            TRY(redop_create(&sums_to_f32[i], "sum", types[i], &args));
    }
    return REDOP_OK;
}

static float *level(const redop_tree_t *tree, size_t k) { return tree->levels + k * tree->count; }

/* `array` is the call's input or output. */
static redop_status_t check(const redop_tree_t *tree, const void *array, size_t element_size,
                            const char *name, redop_stream_t stream, const char *function) {
    static load_once_t once = LOAD_ONCE_INIT;
    size_t bytes;
    if (!tree)
        return FAIL(REDOP_INVALID, "%s: the tree is NULL", function);
    if (tree->depth < 1 || tree->depth > 63 || tree->added >> tree->depth)
        return FAIL(REDOP_INVALID,
                    "%s: the tree has depth %zu and %zu arrays; the depth must be 1 to 63, and "
                    "`added` must start at 0",
                    function, tree->depth, tree->added);
    TRY(check_extent(&bytes, tree->count, tree->depth * sizeof(float), function));
    if (bytes && (!tree->levels || !array))
        return FAIL(REDOP_INVALID, "%s: %s is NULL", function, array ? "levels" : name);
    if (ranges_overlap(tree->levels, bytes, array, tree->count * element_size))
        return FAIL(REDOP_INVALID, "%s: %s overlaps the levels; they must be apart", function,
                    name);
    if (bytes && !runs_on_gpu(tree->levels, stream) && pointer_device(array) >= 0)
        return FAIL(REDOP_INVALID, "%s: %s is on a GPU, but the levels are on the host", function,
                    name);
    return load_once(&once, make_sums);
}

/* Sets `to` to left + right, or to `right` if there is no left. */
static redop_status_t join(const redop_tree_t *tree, redop_t sum, float *to, const float *left,
                           const void *right, redop_stream_t stream) {
    const void *pair[] = {left, right}, *const *sources = left ? pair : pair + 1;
    return runs_on_gpu(tree->levels, stream)
               ? redop_fold(sum, sources, left ? 2 : 1, to, tree->count, stream)
               : redop_fold_host(sum, sources, left ? 2 : 1, to, tree->count);
}

redop_status_t redop_tree_add(redop_tree_t *tree, const void *x, redop_type_t type,
                              redop_stream_t stream) {
    size_t t = 0;
    while (t < COUNT_OF(types) && types[t] != type)
        t++;
    if (t == COUNT_OF(types))
        return FAIL(REDOP_INVALID, "%s: the type is %s; it must be f32 or a narrower float",
                    __func__, redop_type_name(type) ? redop_type_name(type) : "unknown");
    TRY(check(tree, x, redop_type_size(type), "x", stream, __func__));
    size_t vacant = (size_t)__builtin_ctzl(~tree->added);
    if (vacant == tree->depth)
        return FAIL(REDOP_INVALID, "%s: a tree of depth %zu is full with %zu arrays; deepen it",
                    __func__, tree->depth, tree->added);
    /* Only the vacant level is written, so a failure leaves the sum as it was. */
    if (tree->count && (type != REDOP_F32 || vacant == 0)) {
        TRY(join(tree, sums_to_f32[t], level(tree, vacant), NULL, x, stream));
        x = level(tree, vacant);
    }
    for (size_t k = 0; tree->count && k < vacant; k++) {
        TRY(join(tree, sums_to_f32[0], level(tree, vacant), level(tree, k), x, stream));
        x = level(tree, vacant);
    }
    tree->added++;
    return REDOP_OK;
}

redop_status_t redop_tree_total(float *total, const redop_tree_t *tree, redop_stream_t stream) {
    TRY(check(tree, total, sizeof *total, "total", stream, __func__));
    if (tree->added == 0)
        return FAIL(REDOP_INVALID, "%s: the tree is empty; add an array first", __func__);
    if (tree->count == 0)
        return REDOP_OK;
    size_t lowest = (size_t)__builtin_ctzl(tree->added);
    const float *right = level(tree, lowest);
    for (size_t k = lowest + 1; k < tree->depth; k++) {
        if (tree->added >> k & 1) {
            TRY(join(tree, sums_to_f32[0], total, level(tree, k), right, stream));
            right = total;
        }
    }
    return right == total ? REDOP_OK : join(tree, sums_to_f32[0], total, NULL, right, stream);
}
