/* The local calls on accumulators: each checks its arguments and picks the CPU or a GPU. */
#include "exact/accumulator.h"

#include "base/trace.h"
#include "exact/host.h"

redop_status_t exact_check_array(const void *array, size_t count, const char *name,
                                 const char *function) {
    if (count > INT32_MAX)
        return FAIL(REDOP_INVALID, "%s: the count is %zu; a call takes up to %d accumulators",
                    function, count, INT32_MAX);
    if (count && !array)
        return FAIL(REDOP_INVALID, "%s: %s is NULL", function, name);
    if (count && (uintptr_t)array % _Alignof(redop_exact_t))
        return FAIL(REDOP_INVALID, "%s: %s (%p) is not aligned to 8 bytes", function, name, array);
    return REDOP_OK;
}

redop_status_t exact_describe(exact_terms_t *terms, const void *x, size_t count, redop_type_t type,
                              const char *function) {
    static const redop_type_t types[] = {[EXACT_F16] = REDOP_F16,
                                         [EXACT_BF16] = REDOP_BF16,
                                         [EXACT_F32] = REDOP_F32,
                                         [EXACT_F64] = REDOP_F64};
    size_t bytes;
    *terms = (exact_terms_t){x, NULL, count, EXACT_F16};
    while (terms->format < EXACT_F64 && types[terms->format] != type)
        terms->format++;
    if (types[terms->format] != type)
        return FAIL(REDOP_INVALID, "%s: the type is %s; it must be f16, bf16, f32 or f64", function,
                    redop_type_name(type) ? redop_type_name(type) : "unknown");
    TRY(check_extent(&bytes, count, exact_format_size(terms->format), function));
    return count && !x ? FAIL(REDOP_INVALID, "%s: x is NULL", function) : REDOP_OK;
}

static redop_status_t fetch_sum(const exact_gpu_t *gpu, redop_exact_t *sum, exact_terms_t terms) {
    redop_exact_t *on_gpu;
    TRY(exact_gpu_borrow(gpu, &on_gpu, terms));
    redop_status_t status = CU(MemcpyAsync, sum, on_gpu, sizeof *sum, gpu->stream);
    TRY(exact_gpu_give_back(gpu, on_gpu, status));
    return CU(StreamSynchronize, gpu->stream);
}

redop_status_t exact_add_to_host(redop_exact_t *sum, const exact_terms_t *terms,
                                 redop_stream_t stream, const char *function) {
    const void *on_gpu = pointer_device(terms->x) >= 0   ? terms->x
                         : pointer_device(terms->y) >= 0 ? terms->y
                                                         : NULL;
    if (!on_gpu)
        return exact_host_add(sum, terms);
    exact_gpu_t gpu = {.function = function, .stream = stream};
    redop_exact_t part;
    TRY(exact_gpu_begin(&gpu, NULL, on_gpu));
    TRY(exact_gpu_end(&gpu, fetch_sum(&gpu, &part, *terms)));
    exact_host_merge(sum, &part);
    return REDOP_OK;
}

static redop_status_t add(redop_exact_t *sum, const exact_terms_t *terms, redop_stream_t stream,
                          const char *function) {
    TRACE(function);
    TRY(exact_check_array(sum, 1, "sum", function));
    size_t bytes = terms->count * exact_format_size(terms->format);
    if (ranges_overlap(sum, sizeof *sum, terms->x, bytes) ||
        (terms->y && ranges_overlap(sum, sizeof *sum, terms->y, bytes)))
        return FAIL(REDOP_INVALID, "%s: sum overlaps the data; they must be apart", function);
    if (!runs_on_gpu(sum, stream))
        return exact_add_to_host(sum, terms, stream, function);
    exact_gpu_t gpu = {.function = function, .stream = stream};
    TRY(exact_gpu_begin(&gpu, NULL, sum));
    redop_status_t status = exact_gpu_check(&gpu, sum, 1, sizeof *sum, "sum");
    return exact_gpu_end(&gpu, status == REDOP_OK ? exact_gpu_add(&gpu, sum, *terms) : status);
}

redop_status_t redop_exact_add(redop_exact_t *sum, const void *x, size_t count, redop_type_t type,
                               redop_stream_t stream) {
    exact_terms_t terms;
    TRY(exact_describe(&terms, x, count, type, __func__));
    return add(sum, &terms, stream, __func__);
}

redop_status_t redop_exact_add_products(redop_exact_t *sum, const void *x, const void *y,
                                        size_t count, redop_type_t type, redop_stream_t stream) {
    exact_terms_t terms;
    TRY(exact_describe(&terms, x, count, type, __func__));
    if (count && !y)
        return FAIL(REDOP_INVALID, "%s: y is NULL", __func__);
    terms.y = y;
    return add(sum, &terms, stream, __func__);
}

/* A call that reads `count` accumulators and writes as many of something else. */
typedef struct {
    void *out;
    size_t out_size;
    const char *out_name;
    const redop_exact_t *in;
    const char *in_name;
    size_t count;
} mapping_t;

/* Sets *on_gpu if the call is to run there, and exact_gpu_end must then follow. */
static redop_status_t begin_mapping(exact_gpu_t *gpu, bool *on_gpu, const mapping_t *m) {
    TRY(exact_check_array(m->out, m->count, m->out_name, gpu->function));
    TRY(exact_check_array(m->in, m->count, m->in_name, gpu->function));
    if (ranges_overlap(m->out, m->count * m->out_size, m->in, m->count * sizeof *m->in))
        return FAIL(REDOP_INVALID, "%s: %s overlaps %s; they must be apart", gpu->function,
                    m->out_name, m->in_name);
    *on_gpu = m->count && (runs_on_gpu(m->out, gpu->stream) || pointer_device(m->in) >= 0);
    if (!*on_gpu)
        return REDOP_OK;
    TRY(exact_gpu_begin(gpu, NULL, pointer_device(m->out) >= 0 ? m->out : m->in));
    redop_status_t status = exact_gpu_check(gpu, m->out, m->count, m->out_size, m->out_name);
    if (status == REDOP_OK)
        status = exact_gpu_check(gpu, m->in, m->count, sizeof *m->in, m->in_name);
    return status == REDOP_OK ? status : exact_gpu_end(gpu, status);
}

redop_status_t redop_exact_merge(redop_exact_t *sums, const redop_exact_t *others, size_t count,
                                 redop_stream_t stream) {
    exact_gpu_t gpu = {.function = __func__, .stream = stream};
    bool on_gpu;
    TRY(begin_mapping(&gpu, &on_gpu,
                      &(mapping_t){sums, sizeof *sums, "sums", others, "others", count}));
    if (on_gpu)
        return exact_gpu_end(&gpu, exact_gpu_merge(&gpu, sums, others, count));
    for (size_t i = 0; i < count; i++)
        exact_host_merge(&sums[i], &others[i]);
    return REDOP_OK;
}

redop_status_t redop_exact_round(double *results, const redop_exact_t *sums, size_t count,
                                 uint64_t divisor, redop_stream_t stream) {
    exact_gpu_t gpu = {.function = __func__, .stream = stream};
    bool on_gpu;
    if (divisor == 0)
        return FAIL(REDOP_INVALID, "%s: the divisor is 0; pass 1 for a plain sum", __func__);
    TRY(begin_mapping(&gpu, &on_gpu,
                      &(mapping_t){results, sizeof *results, "results", sums, "sums", count}));
    if (on_gpu)
        return exact_gpu_end(&gpu, exact_gpu_round(&gpu, results, sums, count, divisor));
    for (size_t i = 0; i < count; i++)
        results[i] = exact_host_round(&sums[i], divisor);
    return REDOP_OK;
}
