#include "cuda/fold.h"

#include "base/util.h"
#include "op/wire.h"

int gpu_fold_ranks(const variant_t *variant, int nsrc) {
    size_t args = variant->layout.prepare_takes_args ? variant->layout.args_size : 0;
    return nsrc <= MAX_PEERS && (size_t)nsrc * args <= INLINE_ARGS_BYTES ? nsrc : 0;
}

redop_status_t gpu_put(const device_t *device, void *to, const void *from, size_t bytes,
                       redop_stream_t stream) {
    gpu_function_t put;
    TRY(kernel_get(&put, &(kernel_key_t){.kind = KERNEL_PUT}, device));
    for (size_t at = 0; at < bytes; at += PUT_BYTES) {
        char payload[PUT_BYTES] = {0};
        char *target = (char *)to + at;
        uint32_t length = (uint32_t)min_size(bytes - at, PUT_BYTES);
        memcpy(payload, (const char *)from + at, length);
        TRY(kernel_launch(put, 1, PUT_THREADS, stream, (void *[]){&target, payload, &length}));
    }
    return REDOP_OK;
}

static redop_status_t launch_fold(const fold_launch_t *launch, const op_t *op,
                                  fold_params_t *params, const void *const *src,
                                  subtree_t subtree) {
    const kernel_key_t key = gpu_fold_key(op, subtree);
    const int ranks = key.ranks ? subtree.sources : 0;
    kernel_choice_t kernel = {.general_op = -1};
    TRY(launch->takes_general ? kernel_choose(&kernel, &key, launch->device)
                              : kernel_get(&kernel.function, &key, launch->device));

    char by_value[INLINE_ARGS_BYTES];
    size_t size = op_args_size(op);
    size_t copies = ranks && op->variant->layout.prepare_takes_args ? (size_t)ranks : 1;
    by_value[0] = 0;
    for (size_t r = 0; r < copies; r++)
        memcpy(by_value + r * size, op->each ? op->each + r * size : op->bytes, size);

    const redop_layout_t *layout = &op->variant->layout;
    uint32_t in_size = subtree.reads_partials ? layout->acc_size : layout->in_size;
    uint32_t out_size = subtree.writes_partials ? layout->acc_size : layout->out_size;
    const void *all[MAX_PEERS] = {0};
    memcpy((void *)all, (const void *)src, (size_t)ranks * sizeof *src);
    if (op->wire.group) {
        wire_stage_t stage = wire_stage_of(op, subtree);
        const size_t most = min_size(launch->max_blocks, (size_t)launch->device->multiprocessors);
        return kernel_launch(kernel.function, min_size(divide_up(params->count, WIRE_CHUNK), most),
                             FOLD_THREADS, launch->stream,
                             (void *[]){params, all, by_value, &stage});
    }
    if (kernel.general_op >= 0) {
        general_fold_t how = {
            (uint32_t)kernel.general_op, variant_lanes(op->variant), in_size, out_size,
            subtree.reads_partials,      subtree.writes_partials};
        size_t packs = divide_up(params->count, how.lanes);
        return kernel_launch(kernel.function,
                             min_size(divide_up(packs, FOLD_THREADS), launch->max_blocks),
                             FOLD_THREADS, launch->stream, (void *[]){params, all, by_value, &how});
    }
    size_t lanes = pack_lanes(in_size, layout->acc_size, out_size);
    size_t tile = FOLD_THREADS * lanes * fold_unroll((uint32_t)ranks, (uint32_t)(lanes * in_size));
    size_t blocks = min_size(divide_up(params->count, tile), launch->max_blocks);
    return kernel_launch(kernel.function, blocks, FOLD_THREADS, launch->stream,
                         (void *[]){params, all, by_value});
}

/* Too many sources for the kernel's parameters: their addresses and arguments go in a table. */
static redop_status_t launch_with_table(const fold_launch_t *launch, const op_t *op,
                                        fold_params_t *params, const void *const *src,
                                        char *table) {
    size_t addresses = (size_t)params->sources * sizeof *src;
    params->table = (const char *const *)table;
    TRY(gpu_put(launch->device, table, src, addresses, launch->stream));
    if (op->each) {
        params->args.device = table + addresses;
        TRY(gpu_put(launch->device, table + addresses, op->each, op->sources * op_args_size(op),
                    launch->stream));
    }
    return launch_fold(launch, op, params, src, whole_tree(params->sources));
}

redop_status_t gpu_fold(const fold_launch_t *launch, const op_t *op, subtree_t subtree,
                        const void *const *src, void *dst, size_t count) {
    int nsrc = subtree.sources;
    fold_params_t params = {.dst = dst,
                            .count = count,
                            .status = launch->status,
                            .args = kernel_args_of(op),
                            .sources = nsrc,
                            .first_rank = subtree.first_rank,
                            .ranks = subtree.ranks,
                            .failure = launch->failure};
    if (launch->records && !subtree.reads_partials) {
        params.args.device = launch->records[subtree.first_rank].args;
        params.args.stride = sizeof *launch->records;
        params.args.narrow_type = 0;
    }
    if (gpu_fold_ranks(op->variant, nsrc))
        return launch_fold(launch, op, &params, src, subtree);

    char *table;
    TRY(CU(MemAllocAsync, &table, (size_t)nsrc * (sizeof *src + op_args_size(op)), launch->stream));
    redop_status_t status = launch_with_table(launch, op, &params, src, table);
    cu.MemFreeAsync(table, launch->stream);
    return status;
}
