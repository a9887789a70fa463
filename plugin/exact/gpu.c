#include "exact/gpu.h"

#include "base/util.h"
#include "exact/pool.h"

const kernel_kind_t KERNEL_EXACT[] = {
    [EXACT_ADD] = {.header = "exact/exact", .function = "redop_exact_add"},
    [EXACT_MERGE] = {.header = "exact/exact", .function = "redop_exact_merge"},
    [EXACT_ROUND] = {.header = "exact/exact", .function = "redop_exact_round"}};

/* All are loaded before any is launched: a load after a collective could wait for another rank. */
static redop_status_t load_kernels(exact_gpu_t *gpu) {
    for (int i = 0; i < EXACT_KERNELS; i++)
        TRY(kernel_get(&gpu->kernels[i], &(kernel_key_t){.kind = &KERNEL_EXACT[i]}, &gpu->device));
    return REDOP_OK;
}

redop_status_t exact_gpu_begin(exact_gpu_t *gpu, const device_t *device, const void *memory) {
    if (device)
        gpu->device = *device;
    else
        TRY(device_current(&gpu->device, pointer_device(memory)));
    TRY(device_enter(&gpu->scope, &gpu->device));
    redop_status_t status = load_kernels(gpu);
    return status == REDOP_OK ? status : exact_gpu_end(gpu, status);
}

redop_status_t exact_gpu_end(const exact_gpu_t *gpu, redop_status_t status) {
    device_leave(&gpu->scope);
    return status;
}

redop_status_t exact_gpu_check(const exact_gpu_t *gpu, const void *array, size_t count, size_t size,
                               const char *name) {
    size_t alignment = min_size(size, sizeof(int64_t));
    if (count && (uintptr_t)array % alignment)
        return FAIL(REDOP_INVALID, "%s: %s (%p) is not aligned to %zu bytes, as a GPU needs",
                    gpu->function, name, array, alignment);
    redop_status_t status =
        check_device_buffer(&gpu->device, array, count * size, gpu->stream, name);
    return status == REDOP_OK ? status : FAIL(status, "%s: %s", gpu->function, redop_last_error());
}

static size_t blocks_for(const device_t *device, const exact_terms_t *terms) {
    const size_t tile_bytes = (size_t)EXACT_THREADS * EXACT_LOADS * 16;
    const size_t most_blocks = 1000;           /* Each adds up to 2^32 to a word. */
    const size_t most_terms = (size_t)1 << 29; /* A block's table takes these with no carry. */
    size_t tiles = divide_up(terms->count * exact_format_size(terms->format), tile_bytes);
    size_t resident = (size_t)device->multiprocessors * EXACT_BLOCKS_PER_MULTIPROCESSOR;
    return max_size(min_size(tiles, min_size(resident, most_blocks)),
                    terms->count / most_terms + 1);
}

redop_status_t exact_gpu_add(const exact_gpu_t *gpu, redop_exact_t *sum, exact_terms_t terms) {
    size_t size = exact_format_size(terms.format);
    TRY(exact_gpu_check(gpu, terms.x, terms.count, size, "x"));
    if (terms.y)
        TRY(exact_gpu_check(gpu, terms.y, terms.count, size, "y"));
    return kernel_launch(gpu->kernels[EXACT_ADD], blocks_for(&gpu->device, &terms), EXACT_THREADS,
                         gpu->stream, (void *[]){&sum, &terms});
}

redop_status_t exact_gpu_merge(const exact_gpu_t *gpu, redop_exact_t *sums,
                               const redop_exact_t *others, size_t count) {
    return kernel_launch(gpu->kernels[EXACT_MERGE], count, EXACT_WORD_THREADS, gpu->stream,
                         (void *[]){&sums, &others});
}

redop_status_t exact_gpu_round(const exact_gpu_t *gpu, double *results, const redop_exact_t *sums,
                               size_t count, uint64_t divisor) {
    return kernel_launch(gpu->kernels[EXACT_ROUND], count, EXACT_WORD_THREADS, gpu->stream,
                         (void *[]){&results, &sums, &divisor});
}

redop_status_t exact_gpu_borrow(const exact_gpu_t *gpu, redop_exact_t **sum, exact_terms_t terms) {
    gpu_pool_t pool;
    TRY(exact_pool(&pool, &gpu->device));
    TRY(CU(MemAllocFromPoolAsync, sum, sizeof **sum, pool, gpu->stream));
    redop_status_t status = CU(MemsetD32Async, *sum, 0, sizeof **sum / 4, gpu->stream);
    if (status == REDOP_OK)
        status = exact_gpu_add(gpu, *sum, terms);
    return status == REDOP_OK ? status : exact_gpu_give_back(gpu, *sum, status);
}

redop_status_t exact_gpu_give_back(const exact_gpu_t *gpu, redop_exact_t *sum,
                                   redop_status_t status) {
    cu.MemFreeAsync(sum, gpu->stream);
    return status;
}

redop_status_t redop_exact_prepare(int device) {
    device_t current;
    gpu_pool_t pool;
    exact_gpu_t gpu = {.function = __func__};
    if (device < 0)
        return FAIL(REDOP_INVALID, "%s: there is no CUDA device %d", __func__, device);
    TRY(device_current(&current, device));
    TRY(exact_gpu_begin(&gpu, &current, NULL));
    return exact_gpu_end(&gpu, exact_pool(&pool, &current));
}

redop_status_t redop_exact_precompile(int sm) {
    if (sm < OLDEST_SM || sm > 999)
        return FAIL(REDOP_INVALID, "%s: cannot compile for sm_%d; the oldest is sm_%d", __func__,
                    sm, OLDEST_SM);
    blob_t image; /* The kernels share a header, and so an image. */
    TRY(kernel_image(&image, &(kernel_key_t){.kind = KERNEL_EXACT}, sm));
    free(image.bytes);
    return REDOP_OK;
}
