/* Scatter that accumulates narrow floats in f32 and rounds them once. It widens rows of dst into
 * scratch, updates those, and rounds them back. If dst is small beside src it does so with all
 * rows; otherwise only with those that the index names more than once, so that time and memory
 * follow the updates. */
#include "tensor/scatter.h"

enum {
    SMALL_DST = 1 << 16,     /* elements; converting these takes no longer than another launch */
    ELEMENTS_PER_LOOKUP = 8, /* converting these takes no more time or memory than mapping a row */
    CROWDED = 4,             /* with this many updates for each row, most rows are repeated */
    CONVERT_BLOCKS_PER_MULTIPROCESSOR = 32,
};

static bool widens_all_rows(const scatter_t *s) {
    size_t elements = s->rows * s->width;
    return elements <= SMALL_DST || elements / ELEMENTS_PER_LOOKUP <= s->count ||
           s->rows <= s->count / CROWDED;
}

/* The halves of a conversion, for at most `rows` rows of `width` elements. */
typedef struct {
    gpu_function_t widen, narrow;
    convert_params_t params;
    size_t blocks;
} converter_t;

static size_t lanes_that_fit(const scatter_t *s, size_t width, size_t lanes) {
    return width % lanes == 0 && (uintptr_t)s->dst % (lanes * s->dst_type->size) == 0 ? lanes : 1;
}

static redop_status_t get_converter(converter_t *c, const tensor_call_t *call, const scatter_t *s,
                                    size_t rows, size_t width) {
    static const kernel_kind_t kind = {"tensor/scatter_convert",
                                       "redop_convert",
                                       {"CONVERT_LANES", "CONVERT_WIDENS"},
                                       {"CONVERT_TYPE"}};
    size_t lanes = lanes_that_fit(s, width, 4);
    c->params = (convert_params_t){.narrow = s->dst, .width = width / lanes};
    c->blocks = min_size(divide_up(max_size(rows, 1) * c->params.width, SCATTER_THREADS),
                         (size_t)call->device.multiprocessors * CONVERT_BLOCKS_PER_MULTIPROCESSOR);
    kernel_key_t key = {
        .kind = &kind, .numbers = {(uint32_t)lanes, true}, .words = {s->dst_type->row}};
    TRY(kernel_get(&c->widen, &key, &call->device));
    key.numbers[1] = false;
    return kernel_get(&c->narrow, &key, &call->device);
}

static redop_status_t convert(const tensor_call_t *call, converter_t *c, gpu_function_t half) {
    return kernel_launch(half, c->blocks, SCATTER_THREADS, call->stream, (void *[]){&c->params});
}

/* The same scatter, into f32. Sums of f16 and fp8 are never subnormal there, so they lose nothing
 * by the fast add. */
static scatter_t into_scratch(const scatter_t *s, char *scratch) {
    scatter_t wide = *s;
    wide.dst = scratch;
    wide.dst_type = type_find(REDOP_F32);
    wide.fast = s->op->adds && (s->fast || s->dst_type->id != REDOP_BF16);
    return wide;
}

static redop_status_t launch_dense(const tensor_call_t *call, const scatter_t *s, char *scratch) {
    converter_t converter;
    TRY(get_converter(&converter, call, s, 1, s->rows * s->width));
    converter.params.wide = scratch;
    scatter_t wide = into_scratch(s, scratch);
    TRY(convert(call, &converter, converter.widen));
    TRY(scatter_by_atomics(call, &wide));
    return convert(call, &converter, converter.narrow);
}

/* Scratch holds the count of copies, the map's entries, the list of copied rows, and the copies. */
typedef struct {
    size_t capacity, most_copies;
    size_t entries_at, list_at, copies_at, bytes;
} sparse_layout_t;

static sparse_layout_t lay_out(const scatter_t *s) {
    enum { CACHE_LINE = 128 };
    sparse_layout_t layout = {.capacity = 2 * min_size(s->count, s->rows),
                              .most_copies = min_size(s->count / 2, s->rows),
                              .entries_at = CACHE_LINE};
    layout.list_at = layout.entries_at + layout.capacity * sizeof(row_entry_t);
    layout.copies_at = round_up(layout.list_at + layout.most_copies * sizeof(uint64_t), CACHE_LINE);
    layout.bytes = layout.copies_at + layout.most_copies * s->width * sizeof(float);
    return layout;
}

static redop_status_t count_rows(const tensor_call_t *call, const scatter_t *s, row_map_t map) {
    static const kernel_kind_t kind = {.header = "tensor/scatter_map",
                                       .function = "redop_count_rows",
                                       .numbers = {"SCATTER_COUNT_ROWS"}};
    indices_t index = s->index;
    uint64_t count = s->count;
    gpu_function_t kernel;
    TRY(kernel_get(&kernel, &(kernel_key_t){.kind = &kind, .numbers = {true}}, &call->device));
    return kernel_launch(kernel, scatter_blocks(count, SCATTER_THREADS), SCATTER_THREADS,
                         call->stream, (void *[]){&map, &index, &count});
}

static redop_status_t launch_sparse(const tensor_call_t *call, const scatter_t *s,
                                    const sparse_layout_t *layout, char *scratch) {
    row_map_t map = {.entries = (row_entry_t *)(scratch + layout->entries_at),
                     .capacity = layout->capacity,
                     .copy_count = (unsigned long long *)scratch,
                     .copied_rows = (uint64_t *)(scratch + layout->list_at)};
    scatter_t wide = into_scratch(s, scratch + layout->copies_at), both = *s;
    both.fast = wide.fast;
    size_t lanes = lanes_that_fit(s, s->width, scatter_lanes(&wide, call->device.sm));
    scatter_params_t params = {.src = s->src,
                               .dst = s->dst,
                               .index = s->index,
                               .packs = s->count * s->width / lanes,
                               .width = s->width / lanes,
                               .fault = call->fault,
                               .map = map,
                               .wide = wide.dst};
    converter_t converter;
    gpu_function_t update;
    call_took("scatter-sparse");
    TRY(get_converter(&converter, call, s, layout->most_copies, s->width));
    TRY(scatter_kernel(&update, call, &both, SCATTER_SPARSE, lanes));
    converter.params.wide = wide.dst;
    converter.params.map = map;

    TRY(CU(MemsetD32Async, scratch, 0, layout->list_at / 4, call->stream));
    TRY(count_rows(call, s, map));
    TRY(convert(call, &converter, converter.widen));
    TRY(kernel_launch(update, scatter_blocks(params.packs, SCATTER_THREADS * SCATTER_UNROLL),
                      SCATTER_THREADS, call->stream, (void *[]){&params}));
    return convert(call, &converter, converter.narrow);
}

redop_status_t scatter_in_f32(const tensor_call_t *call, const scatter_t *s) {
    char *scratch;
    if (widens_all_rows(s)) {
        TRY(call_borrow(call, &scratch, s->rows * s->width * sizeof(float)));
        return call_give_back(call, scratch, launch_dense(call, s, scratch));
    }
    sparse_layout_t layout = lay_out(s);
    TRY(call_borrow(call, &scratch, layout.bytes));
    return call_give_back(call, scratch, launch_sparse(call, s, &layout, scratch));
}
