#include "cpu/wire.h"

#include "base/util.h"
#include "cpu/convert.h"
#include "cpu/float_mode.h"
#include "kernels/wire/codec.h"
#include "op/wire.h"

enum { TILE = 8 * WIRE_BLOCK };

typedef struct {
    _Alignas(REDOP_LINE) float of[TILE];
} tile_t;

typedef struct {
    const op_t *op;
    const redop_loops_t *loops;
    source_args_t args;
    subtree_t subtree;
    wire_stage_t stage;
    _Alignas(REDOP_LIMIT_ALIGNMENT) char state[REDOP_LIMIT_ARGS];
    size_t first, count; /* the tile's elements */
    size_t padded;       /* to whole blocks */
} fold_t;

static wire_block_t load_coded(const char *coded, size_t element) {
    wire_block_t block;
    uint16_t scale;
    for (uint32_t half = 0; half < 2; half++)
        memcpy(&block.levels[half * WIRE_WORDS / 2],
               coded + wire_levels_at(element / WIRE_BLOCK, half), WIRE_BLOCK / 2);
    memcpy(&scale, coded + wire_scale_at(element / WIRE_BLOCK), sizeof scale);
    block.scale = scale;
    return block;
}

static void store_coded(char *coded, size_t element, const wire_block_t *block) {
    for (uint32_t half = 0; half < 2; half++)
        memcpy(coded + wire_levels_at(element / WIRE_BLOCK, half),
               &block->levels[half * WIRE_WORDS / 2], WIRE_BLOCK / 2);
    memcpy(coded + wire_scale_at(element / WIRE_BLOCK), &(uint16_t){(uint16_t)block->scale},
           sizeof(uint16_t));
}

/* kernels/wire/block.cuh explains the rare branches of the next two. */
static wire_block_t encode(const fold_t *fold, const float *x, bool is_subtotal) {
    const uint32_t largest = wire_largest_bits(x);
    if (wire_is_finite(largest) || !is_subtotal || !fold->stage.averages)
        return wire_encode(x, largest, false);
    float shrunk[WIRE_BLOCK];
    fold->loops->complete(shrunk, x, WIRE_SHRINK, fold->state, WIRE_BLOCK);
    return wire_encode(shrunk, wire_largest_bits(shrunk), true);
}

static void decode(const fold_t *fold, float *x, const wire_block_t *block, bool is_subtotal) {
    const float cap = is_subtotal ? fold->stage.cap : fold->stage.largest / WIRE_SHRINK;
    if (wire_is_plain(wire_step(block), cap)) {
        wire_decode_plain(x, block);
        return;
    }
    wire_decode_shrunk(x, block, cap);
    for (int i = 0; i < WIRE_SHRINK_BITS; i++) {
        float copy[WIRE_BLOCK];
        fold->loops->merge(x, memcpy(copy, x, sizeof copy), fold->state, WIRE_BLOCK);
    }
}

static void decode_tile(const fold_t *fold, tile_t *tile, const char *coded, bool is_subtotal) {
    for (size_t at = 0; at < fold->count; at += WIRE_BLOCK) {
        const wire_block_t block = load_coded(coded, fold->first + at);
        decode(fold, tile->of + at, &block, is_subtotal);
    }
}

/* Encodes the tile into `coded`, or if that is NULL decodes it again in place. */
static void quantise(const fold_t *fold, tile_t *tile, char *coded, bool is_subtotal) {
    for (size_t at = 0; at < fold->count; at += WIRE_BLOCK) {
        const wire_block_t block = encode(fold, tile->of + at, is_subtotal);
        if (coded)
            store_coded(coded, fold->first + at, &block);
        else
            decode(fold, tile->of + at, &block, is_subtotal);
    }
}

static void read_source(const fold_t *fold, tile_t *tile, const char *source, int index) {
    if (fold->stage.reads_coded) {
        decode_tile(fold, tile, source, true);
        return;
    }
    memset(tile->of + fold->count, 0, (fold->padded - fold->count) * sizeof(float));
    if (fold->stage.reads_partials) {
        memcpy(tile->of, source + fold->first * sizeof(float), fold->count * sizeof(float));
        return;
    }
    const int rank = fold->subtree.first_rank + index;
    redop_leaves_t leaf = {.src = {source + fold->first * op_in_size(fold->op)},
                           .args = {fold->args.each + (size_t)rank * fold->args.stride},
                           .first_rank = rank};
    tile_t widened;
    convert_t *widen = convert_widener(fold->op->type->id, fold->op->isa);
    if (widen) {
        widen(&widened, leaf.src[0], fold->count);
        leaf.src[0] = &widened;
    }
    fold->loops->leaves[0](tile, &leaf, fold->state, fold->count);
}

/* Leaves the root in open[0]. */
static void fold_tree(const fold_t *fold, tile_t *open, const void *const *src) {
    for (int r = 0; r == 0 || r < fold->subtree.sources; r++) { /* It always has one. */
        const wire_joins_t joins = wire_joins(r, fold->subtree.sources, fold->stage.per_group);
        tile_t *top = &open[joins.open];
        read_source(fold, top, src[r], r);
        for (int k = 0; k <= joins.all; k++) {
            if (k > 0) {
                fold->loops->merge(top - 1, top, fold->state, fold->padded);
                top--;
            }
            if (k == joins.in_group)
                quantise(fold, top, NULL, true);
        }
    }
}

static void write_elements(const fold_t *fold, char *to, tile_t *tile, size_t count) {
    if (op_out_size(fold->op) != sizeof(float)) {
        convert_narrower(fold->op->type->id, fold->op->isa)(to, tile, count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        tile->of[i] = redop_canonical_f32(tile->of[i]);
    memcpy(to, tile, count * sizeof(float));
}

static void round_to_output(const fold_t *fold, tile_t *tile) {
    if (op_out_size(fold->op) == sizeof(float))
        return;
    uint16_t narrow[TILE];
    write_elements(fold, (char *)narrow, tile, fold->padded);
    convert_t *widen = convert_widener(fold->op->type->id, fold->op->isa);
    if (widen)
        widen(tile, narrow, fold->padded);
    for (size_t i = 0; !widen && i < fold->padded; i++)
        tile->of[i] = redop_widen_bf16((redop_bf16_t){narrow[i]});
}

static void fold_tile(const fold_t *fold, tile_t *open, const void *const *src, char *dst) {
    const wire_stage_t *stage = &fold->stage;
    tile_t result;
    if (stage->reads_coded && !stage->reads_partials) {
        decode_tile(fold, &result, src[0], false);
    } else {
        fold_tree(fold, open, src);
        if (stage->writes_partials && stage->writes_coded)
            quantise(fold, open, dst, true);
        else if (stage->writes_partials)
            memcpy(dst + fold->first * sizeof(float), open, fold->count * sizeof(float));
        if (stage->writes_partials)
            return;
        fold->loops->complete(&result, open, fold->subtree.ranks, fold->state, fold->padded);
        for (size_t i = 0; stage->averages && i < fold->padded; i++)
            result.of[i] = wire_clamp(result.of[i], stage->largest);
        if (stage->codes_result) {
            round_to_output(fold, &result);
            quantise(fold, &result, stage->writes_coded ? dst : NULL, false);
        }
    }
    if (!stage->writes_coded)
        write_elements(fold, dst + fold->first * op_out_size(fold->op), &result, fold->count);
}

void wire_fold_subtree(const op_t *op, source_args_t args, subtree_t subtree,
                       const void *const *src, void *dst, size_t count) {
    const redop_host_form_t *form =
        atomic_load_explicit(&op->variant->host_form, memory_order_acquire);
    fold_t fold = {.op = op,
                   .loops = &form->loops[op->isa],
                   .args = args,
                   .subtree = subtree,
                   .stage = wire_stage_of(op, subtree)};
    tile_t open[32 - __builtin_clz((unsigned)subtree.sources)];
    float_mode_t mode = float_mode_enter();
    form->make_state(fold.state, subtree.ranks, op->given ? args.each : NULL);
    for (; fold.first < count; fold.first += TILE) {
        fold.count = min_size(TILE, count - fold.first);
        fold.padded = round_up(fold.count, WIRE_BLOCK);
        fold_tile(&fold, open, src, dst);
    }
    float_mode_leave(&mode);
}
