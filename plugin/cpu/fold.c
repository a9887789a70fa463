#include "cpu/fold.h"

#include "base/util.h"
#include "cpu/convert.h"
#include "cpu/float_mode.h"
#include "cpu/mean.h"
#include "cpu/wire.h"

enum {
    LINE = REDOP_LINE,
    TILE_BYTES = REDOP_LIMIT_ACCUMULATOR,
    PREFETCH_TILES = 2,
    BEYOND_CACHE_BYTES = 32 << 20,
};

typedef struct {
    _Alignas(LINE) char bytes[TILE_BYTES];
} tile_t;

typedef struct {
    const redop_loops_t *loops;
    const redop_loops_t *sums; /* for a mean's shortcut, with `means`; or NULL */
    const mean_loops_t *means;
    const redop_layout_t *layout;
    convert_t *widen, *narrow;
    source_args_t args;
    const void *const *src;
    subtree_t subtree;
    size_t in_size, in_bytes;
    _Alignas(REDOP_LIMIT_ALIGNMENT) char state[REDOP_LIMIT_ARGS];
    tile_t *open, *widened; /* on the stack of fold_in_tiles */
} fold_t;

/* The hardware prefetcher loses its way among many streams that take turns. */
static void prefetch(const fold_t *fold, int source, size_t from, size_t bytes) {
    from += PREFETCH_TILES * bytes;
    const size_t end = min_size(from + bytes, fold->in_bytes);
    for (size_t at = from; at < end; at += 4 * LINE)
        for (size_t line = 0; line < 4; line++)
            __builtin_prefetch((const char *)fold->src[source] + at + line * LINE);
}

/* The subtree over 2^level sources from `first`. */
static void fold_leaves(fold_t *fold, const redop_loops_t *loops, tile_t *acc, int first, int level,
                        size_t at, size_t count) {
    redop_leaves_t leaves;
    leaves.first_rank = fold->subtree.first_rank + first;
    for (int k = 0; k < 1 << level; k++) {
        leaves.src[k] = (const char *)fold->src[first + k] + at * fold->in_size;
        leaves.args[k] = fold->args.each + (size_t)(leaves.first_rank + k) * fold->args.stride;
        prefetch(fold, first + k, at * fold->in_size, count * fold->in_size);
        if (fold->widen) {
            fold->widen(&fold->widened[k], leaves.src[k], count);
            leaves.src[k] = &fold->widened[k];
        }
    }
    loops->leaves[level](acc, &leaves, fold->state, count);
}

/* A binary counter: a new subtree joins each open one of its own size, and the last joins all.
 * That leaves `roots` of them open: 1, or 2 if the caller makes the last join. */
static void fold_tile(fold_t *fold, const redop_loops_t *loops, int roots, size_t at,
                      size_t count) {
    int depth = 0;
    for (int first = 0; first < fold->subtree.sources;) {
        int left = fold->subtree.sources - first;
        int level = fold->subtree.reads_partials || left < 2 ? 0 : left < 4 ? 1 : 2;
        if (fold->subtree.reads_partials)
            memcpy(&fold->open[depth], (const char *)fold->src[first] + at * fold->layout->acc_size,
                   count * fold->layout->acc_size);
        else
            fold_leaves(fold, loops, &fold->open[depth], first, level, at, count);
        first += 1 << level;
        int joins = first == fold->subtree.sources ? depth + 1 - roots
                                                   : __builtin_ctz((unsigned)first) - level;
        for (; joins > 0; joins--, depth--)
            loops->merge(&fold->open[depth - 1], &fold->open[depth], fold->state, count);
        depth++;
    }
}

static void finish_tile(fold_t *fold, char *out, size_t count) {
    if (fold->subtree.writes_partials) {
        memcpy(out, fold->open, count * fold->layout->acc_size);
        return;
    }
    fold->loops->complete(fold->narrow ? fold->widened->bytes : out, fold->open,
                          fold->subtree.ranks, fold->state, count);
    if (fold->narrow)
        fold->narrow(out, fold->widened, count);
}

/* Returns how many of the elements it wrote. */
static size_t try_plain_mean(fold_t *fold, char *out, size_t at, size_t count) {
    const void *subtotals[] = {fold->open, fold->open + 1};
    const size_t bytes = count * fold->in_size;
    const int sources = fold->subtree.sources;
    const int roots = sources > 4 ? 2 : 1; /* up to four can be one set of leaves, with no join */
    fold_tile(fold, fold->sums, roots, at, count);
    size_t done = fold->means->of[roots - 1](
        out, subtotals, fold->subtree.writes_partials ? 1 : fold->subtree.ranks, 0, bytes, false);
    return done == bytes ? count : done / fold->in_size;
}

/* Callers may have small stacks, so this takes only the tiles that it needs: one for each bit of
 * the source count, and those for converting. */
static void fold_in_tiles(fold_t *fold, char *dst, size_t first, size_t end) {
    const int most_open = 32 - __builtin_clz((unsigned)fold->subtree.sources);
    tile_t tiles[most_open + (fold->widen ? 4 : fold->narrow != NULL)];
    fold->open = tiles;
    fold->widened = tiles + most_open;
    const redop_layout_t *layout = fold->layout;
    size_t tile = TILE_BYTES / (uint32_t)max_size(layout->acc_size, sizeof(float));
    size_t out_size = fold->subtree.writes_partials ? layout->acc_size : layout->out_size;
    for (size_t at = first; at < end; at += tile) {
        size_t length = min_size(tile, end - at);
        size_t done = fold->sums ? try_plain_mean(fold, dst + at * out_size, at, length) : 0;
        if (done < length) {
            fold_tile(fold, fold->loops, 1, at + done, length - done);
            finish_tile(fold, dst + (at + done) * out_size, length - done);
        }
    }
    fold->open = fold->widened = NULL;
}

/* Bytes [at, end) of a mean. A tile's worth goes the long way wherever the shortcut stops. */
static void average_directly(fold_t *fold, char *dst, size_t at, size_t end, bool bypass_cache) {
    const int n = fold->subtree.sources;
    mean_loop_t *loop = fold->means->of[n - 1];
    while ((at = loop(dst, fold->src, n, at, end, bypass_cache)) < end) {
        size_t next = min_size(at + TILE_BYTES, end);
        fold_in_tiles(fold, dst, at / fold->in_size, next / fold->in_size);
        at = next;
    }
}

/* Whole lines in one pass, and the ends in tiles. A result that would not stay in the cache anyway
 * goes around it, which saves reading the lines that it replaces. */
static void fold_directly(fold_t *fold, char *dst, size_t count) {
    size_t size = fold->in_size;
    bool bypass_cache = fold->in_bytes * (size_t)fold->subtree.sources >= BEYOND_CACHE_BYTES &&
                        (uintptr_t)dst % size == 0;
    size_t head = bypass_cache ? (0 - (uintptr_t)dst) % LINE : 0;
    size_t body = fold->sums ? fold->in_bytes - head : round_down(fold->in_bytes - head, LINE);
    if (fold->sums) {
        average_directly(fold, dst, head, head + body, bypass_cache);
    } else {
        redop_leaves_t leaves;
        leaves.first_rank = 0;
        for (int k = 0; k < fold->subtree.sources; k++) {
            leaves.src[k] = (const char *)fold->src[k] + head;
            leaves.args[k] = fold->args.each + (size_t)k * fold->args.stride;
        }
        fold->loops->direct[fold->subtree.sources / 4](dst + head, &leaves, fold->state, body,
                                                       bypass_cache);
    }
    if (bypass_cache) /* orders those stores before whatever announces the result */
        atomic_thread_fence(memory_order_seq_cst);
    if (head > 0)
        fold_in_tiles(fold, dst, 0, head / size);
    if (head + body < fold->in_bytes)
        fold_in_tiles(fold, dst, (head + body) / size, count);
}

void host_fold_subtree(const op_t *op, source_args_t args, subtree_t subtree,
                       const void *const *src, void *dst, size_t count) {
    if (op->wire.group) {
        wire_fold_subtree(op, args, subtree, src, dst, count);
        return;
    }
    const variant_t *variant = op->variant;
    const redop_host_form_t *form = atomic_load_explicit(&variant->host_form, memory_order_acquire);
    const redop_layout_t *layout = &variant->layout;
    bool rounds = !layout->own_out && !variant->f32_output;
    const redop_type_t type = variant->type->id;

    fold_t fold; /* its state is mostly never touched, so it is not zeroed */
    fold.loops = &form->loops[op->isa];
    fold.sums = variant->plain_sum ? &variant->plain_sum->loops[op->isa] : NULL;
    bool is_narrow = variant->type->kind == REDOP_KIND_NARROW;
    fold.widen = is_narrow && !layout->own_in ? convert_widener(type, op->isa) : NULL;
    fold.narrow = is_narrow && rounds ? convert_narrower(type, op->isa) : NULL;
    fold.layout = layout;
    fold.args = args;
    fold.src = src;
    fold.subtree = subtree;
    fold.in_size = layout->in_size;
    fold.in_bytes = count * layout->in_size;

    float_mode_t mode = float_mode_enter();
    form->make_state(fold.state, subtree.ranks, op->given ? args.each : NULL);
    int nsrc = subtree.sources;
    bool direct = !subtree.reads_partials && !subtree.writes_partials;
    if (fold.sums) {
        fold.means = mean_loops(op->isa, type == REDOP_F64 || type == REDOP_C128);
        direct &= nsrc <= MEAN_SOURCES;
    } else {
        direct &= (nsrc == 2 || nsrc == 4 || nsrc == 8) && rounds && fold.loops->direct[0] &&
                  fold.in_bytes >= LINE;
    }
    if (direct)
        fold_directly(&fold, dst, count);
    else
        fold_in_tiles(&fold, dst, 0, count);
    float_mode_leave(&mode);
}
