#include "transport/gpu/footprint.h"

#include "base/util.h"

static span_t span_of(const void *start, size_t bytes) {
    return start && bytes ? (span_t){(uintptr_t)start, (uintptr_t)start + bytes}
                          : (span_t){UINTPTR_MAX, 0};
}

static bool spans_meet(span_t a, span_t b) { return a.begin < b.end && b.begin < a.end; }

static void widen(span_t *hull, span_t span) {
    *hull = (span_t){min_size(hull->begin, span.begin), max_size(hull->end, span.end)};
}

static bool reads_from(const footprint_t *reader, const footprint_t *writer) {
    return spans_meet(writer->output, reader->input) || spans_meet(writer->output, reader->args);
}

static bool conflict(const footprint_t *later, const footprint_t *earlier, overlap_t overlap) {
    return reads_from(later, earlier) ||
           (overlap == NO_OVERLAP &&
            (reads_from(earlier, later) || spans_meet(later->output, earlier->output)));
}

void footprints_clear(footprints_t *footprints) {
    const span_t none = span_of(NULL, 0);
    footprints->count = 0;
    footprints->hull = (footprint_t){none, none, none};
}

/* A scatter in place counts as writing all of its input, so that ranks whose buffers lie alike give
 * the same answer. Most calls lie outside the hull of the earlier ones. */
bool footprints_claim(footprints_t *footprints, const call_t *call, overlap_t overlap) {
    footprint_t own = {span_of(call->send, call_input_bytes(call)),
                       span_of(call->op.device, op_device_args_size(&call->op)),
                       span_of(call->recv, call_output_bytes(call))};
    if (spans_meet(own.input, own.output))
        own.output = own.input;
    if (footprints->count == MOST_FOOTPRINTS)
        return false;
    if (conflict(&own, &footprints->hull, overlap))
        for (size_t i = 0; i < footprints->count; i++)
            if (conflict(&own, &footprints->of[i], overlap))
                return false;
    footprints->of[footprints->count++] = own;
    widen(&footprints->hull.input, own.input);
    widen(&footprints->hull.args, own.args);
    widen(&footprints->hull.output, own.output);
    return true;
}
