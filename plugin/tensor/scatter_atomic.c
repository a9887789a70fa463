/* Scatter by atomics on dst itself: the choice of kernel, and its launch
 * (kernels/tensor/scatter.cuh). */
#include "tensor/scatter.h"

redop_status_t scatter_kernel(gpu_function_t *kernel, const tensor_call_t *call, const scatter_t *s,
                              uint32_t which, size_t lanes) {
    static const kernel_kind_t kind = {"tensor/scatter",
                                       "redop_scatter",
                                       {"SCATTER_KERNEL", "SCATTER_LANES", "SCATTER_FAST"},
                                       {"SCATTER_OP", "SCATTER_SRC", "SCATTER_DST"}};
    const kernel_key_t key = {.kind = &kind,
                              .numbers = {which, (uint32_t)lanes, s->fast},
                              .words = {s->op->name, s->src_type->row, s->dst_type->row}};
    return kernel_get(kernel, &key, &call->device);
}

static bool packs_fit(const scatter_t *s, size_t lanes) {
    return s->width % lanes == 0 && (uintptr_t)s->src % (lanes * s->src_type->size) == 0 &&
           (uintptr_t)s->dst % (lanes * s->dst_type->size) == 0;
}

size_t scatter_lanes(const scatter_t *s, int sm) {
    size_t size = s->dst_type->size;
    bool halves = s->dst_type->kind == REDOP_KIND_NARROW && size == 2;
    bool vector =
        sm >= 90 && (halves ? s->op->has_vector : s->dst_type->id == REDOP_F32 && s->op->adds);
    for (size_t bytes = vector ? 16 : 4; bytes >= 4 && bytes > size; bytes /= 2)
        if (packs_fit(s, bytes / size))
            return bytes / size;
    return 1;
}

static redop_status_t launch(const tensor_call_t *call, const scatter_t *s,
                             scatter_params_t *params) {
    enum { UPDATES_PER_FLUSH = 8 }; /* below this, a table costs more than it saves */
    size_t slots = s->rows * s->width, updates = s->count * s->width;
    size_t capacity = TABLE_BYTES / max_size(s->dst_type->size, 4);
    bool by_table = slots > 0 && slots <= capacity && s->count >= UPDATES_PER_FLUSH * s->rows;
    size_t lanes = by_table ? 1 : scatter_lanes(s, call->device.sm);
    size_t threads = by_table ? TABLE_THREADS : SCATTER_THREADS;
    size_t blocks = scatter_blocks(updates / lanes, threads * SCATTER_UNROLL);
    params->packs = updates / lanes;
    params->width = s->width / lanes;
    if (by_table) {
        blocks = min_size(min_size(blocks, updates / (UPDATES_PER_FLUSH * slots)),
                          (size_t)call->device.multiprocessors);
        params->slots = (uint32_t)slots;
        for (params->copies = WARP; params->copies * slots > capacity;)
            params->copies /= 2;
    }
    gpu_function_t kernel;
    call_took(by_table ? "scatter-table" : "scatter-direct");
    TRY(scatter_kernel(&kernel, call, s, by_table ? SCATTER_BY_TABLE : SCATTER_DIRECT, lanes));
    return kernel_launch(kernel, blocks, threads, call->stream, (void *[]){params});
}

/* Copies dst's bytes of its ragged words to the words that stand in for them, or back. */
static redop_status_t copy_ragged(const tensor_call_t *call, const scatter_params_t *params,
                                  size_t bytes, bool back) {
    uintptr_t begin = (uintptr_t)params->dst;
    for (size_t i = 0; i < 2; i++) {
        if (!params->ragged[i])
            continue;
        uintptr_t from = max_size(params->ragged[i], begin);
        char *own = params->dst + (from - begin), *stand_in = params->stand_ins + 4 * i + from % 4;
        TRY(CU(MemcpyAsync, back ? own : stand_in, back ? stand_in : own,
               min_size(params->ragged[i] + 4, begin + bytes) - from, call->stream));
    }
    return REDOP_OK;
}

static redop_status_t launch_ragged(const tensor_call_t *call, const scatter_t *s,
                                    scatter_params_t *params, size_t bytes) {
    TRY(CU(MemsetD32Async, params->stand_ins, 0, 2, call->stream));
    TRY(copy_ragged(call, params, bytes, false));
    TRY(launch(call, s, params));
    return copy_ragged(call, params, bytes, true);
}

redop_status_t scatter_by_atomics(const tensor_call_t *call, const scatter_t *s) {
    scatter_params_t params = {
        .src = s->src, .dst = s->dst, .index = s->index, .fault = call->fault};
    size_t bytes = s->rows * s->width * s->dst_type->size;
    uintptr_t begin = (uintptr_t)s->dst, end = begin + bytes;
    if (bytes == 0 || (begin | end) % 4 == 0)
        return launch(call, s, &params);
    if (begin % 4)
        params.ragged[0] = round_down(begin, 4);
    if (end % 4 && round_down(end, 4) != params.ragged[0])
        params.ragged[1] = round_down(end, 4);
    TRY(call_borrow(call, &params.stand_ins, 8));
    return call_give_back(call, params.stand_ins, launch_ragged(call, s, &params, bytes));
}
