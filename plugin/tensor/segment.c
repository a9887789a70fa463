#include "tensor/segment.h"

#include "cuda/fold.h"

#define RUN_MACROS "SEGMENT_READING", "SEGMENT_RUN", "SEGMENT_FLAT"
static const kernel_kind_t GENERAL = {"tensor/segment", "redop_segment",
                                      .numbers = {RUN_MACROS, "SEGMENT_PASS"}};
static const kernel_kind_t BATCH = {"tensor/segment_batch", "redop_segment",
                                    .numbers = {RUN_MACROS, "SEGMENT_ALIGNED"}};
static const kernel_kind_t RAGGED = {"tensor/segment_ragged", "redop_segment",
                                     .numbers = {RUN_MACROS}};

/* For each multiprocessor. */
enum {
    THREADS_TO_FILL = 8192,  /* several waves, so that the last one matters little */
    BLOCKS_TO_FILL = 256,    /* beyond this, a block that loops is cheaper than another block */
    THREADS_FOR_LIST = 2048, /* fewer, since one warp merges all the pieces of a segment */
    BLOCKS_FOR_LIST = 32,    /* where only the device knows the amount of work */
};

/* In a step, each thread of a lane group reduces one run. */
enum {
    LOG_WARP = 5,
    LOG_FEWEST_STEPS = 3, /* of a piece: fewer would not pay for writing a partial result */
    LOG_MOST_STEPS = 16,
    LOG_SHORT_STEPS = 5, /* beyond this, a segment would hold up the others in its warp */
    STEPS_TO_SPREAD = 4, /* enough to hide a job's set-up, and its partly empty last step */
};

/* The ragged kernel's limits. A block keeps a partial result for each run in shared memory. */
enum { RAGGED_MEAN_RUNS = 16, RAGGED_MOST_RUNS = 128, RAGGED_PARTIAL_BYTES = 16 };

typedef struct {
    const tensor_call_t *call;
    segment_params_t params;
    uint32_t reading, run, merge_run, partial_bytes;
    bool ragged;
} plan_t;

static uint32_t log2_up(size_t n) { return n <= 1 ? 0 : 64 - (uint32_t)__builtin_clzll(n - 1); }

static bool all_multiples(const axes_t *axes, size_t bytes) {
    for (int d = 0; d < axes->dims; d++)
        if (axes->strides[d] % (int64_t)bytes)
            return false;
    return true;
}

static uint32_t choose_reading(const op_t *op, const reduction_t *r) {
    size_t size = op_in_size(op), lanes = variant_lanes(op->variant);
    size_t alignment = min_size(16, lanes * size & -(lanes * size));
    if (op->sources) /* only this kernel fetches arguments for each position */
        return READ_GATHER;
    if (r->columns == 1 && r->reduced.strides[r->reduced.dims - 1] == (int64_t)size &&
        16 % size == 0)
        return READ_ALONG;
    bool across = r->column_stride == (int64_t)size && r->columns % lanes == 0 &&
                  (uintptr_t)r->src % alignment == 0 && all_multiples(&r->outer, alignment) &&
                  all_multiples(&r->reduced, alignment);
    return across ? READ_ACROSS : READ_GATHER;
}

/* The leaves that a thread holds in registers at once. A leaf is what it reads for one position. */
static uint32_t choose_run(uint32_t reading, uint32_t leaf_bytes, uint32_t partial_bytes) {
    uint32_t run = partial_bytes > 64       ? 2
                   : reading == READ_ALONG  ? 32
                   : reading == READ_GATHER ? 16
                                            : 8;
    while (run > 1 && run * leaf_bytes > (reading == READ_ACROSS ? 128U : 64U))
        run /= 2;
    return run;
}

/* Lanes go to adjacent columns first, up to 2^log_columns, and then to runs of `leaves`. */
static void shape_warp(segment_params_t *p, uint32_t log_columns, size_t leaves, uint32_t run) {
    p->log_columns = (uint32_t)min_size(log2_up(p->columns), log_columns);
    p->log_width = (uint32_t)min_size(log2_up(divide_up(leaves, run)), LOG_WARP - p->log_columns);
    p->tiles = divide_up(p->columns, (size_t)1 << p->log_columns);
}

/* With segments to spare, smaller lane groups that take several steps waste less. Two lanes still
 * read a whole cache line at a time. */
static void shape_warp_for(plan_t *plan, size_t leaves, uint32_t run) {
    segment_params_t *p = &plan->params;
    shape_warp(p, LOG_WARP, leaves, run);
    size_t enough = THREADS_TO_FILL * (size_t)plan->call->device.multiprocessors;
    while (p->log_width + p->log_columns > 1 && p->log_width > 0 &&
           leaves < (size_t)STEPS_TO_SPREAD * run << p->log_width &&
           p->segments * p->tiles << (p->log_width + p->log_columns) > enough)
        p->log_width--;
}

/* The longest piece that still leaves enough threads, given the leaves in all segments. */
static uint32_t choose_log_piece(const plan_t *plan, size_t leaves, uint32_t run,
                                 size_t threads_each) {
    const segment_params_t *p = &plan->params;
    size_t threads = threads_each * (size_t)plan->call->device.multiprocessors;
    size_t log_steps = log2_up(leaves / run * (p->tiles << p->log_columns) / threads);
    log_steps = min_size(max_size(log_steps, LOG_FEWEST_STEPS), LOG_MOST_STEPS);
    return (uint32_t)log_steps + p->log_width + log2_up(run);
}

static bool is_flat(const segment_params_t *p) {
    return p->outer.dims == 1 && p->reduced.dims == 1;
}

static redop_status_t launch_kernel(plan_t *plan, gpu_function_t kernel, size_t jobs,
                                    size_t blocks_each) {
    const tensor_call_t *call = plan->call;
    segment_params_t *p = &plan->params;
    size_t threads = jobs * p->tiles << (p->log_width + p->log_columns);
    size_t blocks = min_size(divide_up(threads, SEGMENT_THREADS),
                             blocks_each * (size_t)call->device.multiprocessors);
    return kernel_launch(kernel, blocks, SEGMENT_THREADS, call->stream,
                         (void *[]){p, (void *)call->op->bytes});
}

static redop_status_t get_kernel(gpu_function_t *kernel, const plan_t *plan, kernel_key_t key) {
    key.variant = plan->call->op->variant;
    return kernel_get(kernel, &key, &plan->call->device);
}

static redop_status_t launch(plan_t *plan, uint32_t pass, size_t jobs, size_t blocks_each) {
    gpu_function_t kernel;
    if (pass == PASS_MERGE || pass == PASS_FIXED_MERGE) /* the layout of src no longer matters */
        TRY(get_kernel(
            &kernel, plan,
            (kernel_key_t){.kind = &GENERAL,
                           .numbers = {plan->reading == READ_ACROSS ? READ_ACROSS : READ_GATHER,
                                       plan->merge_run, true, pass}}));
    else
        TRY(get_kernel(
            &kernel, plan,
            (kernel_key_t){.kind = &GENERAL,
                           .numbers = {plan->reading, plan->run, is_flat(&plan->params), pass}}));
    return launch_kernel(plan, kernel, jobs, blocks_each);
}

/* A shorter run of adjacent elements, if that holds `length`, but no less than a vector. */
static uint32_t run_covering(const plan_t *plan, size_t length) {
    size_t in_a_vector = 16 / op_in_size(plan->call->op);
    return (uint32_t)min_size(max_size((size_t)1 << log2_up(length), in_a_vector), plan->run);
}

/* Whether one step of a lane group covers a segment, and without leaving a large lane group half
 * idle. */
static bool suits_batch(const plan_t *plan) {
    const segment_params_t *p = &plan->params;
    size_t runs = divide_up(p->length, plan->run), width = (size_t)1 << log2_up(runs);
    return plan->reading == READ_ALONG && is_flat(p) && p->outer.strides[0] >= 0 && runs <= WARP &&
           (width <= 4 || 4 * runs > 3 * width);
}

static redop_status_t reduce_in_batches(plan_t *plan) {
    segment_params_t *p = &plan->params;
    size_t size = op_in_size(plan->call->op);
    uint32_t run = run_covering(plan, p->length);
    uint32_t aligned = ((uintptr_t)p->src | (size_t)p->outer.strides[0] | run * size) % 16 == 0;
    gpu_function_t kernel;
    call_took("segments-batched");
    TRY(get_kernel(&kernel, plan,
                   (kernel_key_t){.kind = &BATCH, .numbers = {plan->reading, run, true, aligned}}));
    shape_warp(p, 0, p->length, run);
    return launch_kernel(plan, kernel, divide_up(p->segments, segment_batch(run * (uint32_t)size)),
                         BLOCKS_TO_FILL);
}

/* Each pass leaves one partial result for each piece, and those are the next pass's leaves. */
static redop_status_t reduce_fixed(plan_t *plan, uint32_t pass, uint32_t leaves) {
    segment_params_t *p = &plan->params;
    uint32_t run = pass == PASS_FIXED ? plan->run : plan->merge_run;
    shape_warp_for(plan, leaves, run);
    p->log_piece = choose_log_piece(plan, p->segments * leaves, run, THREADS_TO_FILL);
    p->leaves = leaves;
    p->pieces = (uint32_t)divide_up(leaves, (size_t)1 << p->log_piece);
    size_t jobs = p->segments * p->pieces;
    if (p->pieces == 1)
        return launch(plan, pass, jobs, BLOCKS_TO_FILL);

    char *partials;
    TRY(call_borrow(plan->call, &partials, jobs * p->columns * plan->partial_bytes));
    p->partials_out = partials;
    redop_status_t status = launch(plan, pass, jobs, BLOCKS_TO_FILL);
    p->partials_in = partials;
    if (status == REDOP_OK)
        status = reduce_fixed(plan, PASS_FIXED_MERGE, p->pieces);
    return call_give_back(plan->call, partials, status);
}

static bool suits_ragged(const plan_t *plan, size_t mean) {
    return plan->reading == READ_ALONG && plan->partial_bytes <= RAGGED_PARTIAL_BYTES &&
           mean > plan->run / 2 && mean <= (size_t)RAGGED_MEAN_RUNS * plan->run &&
           plan->params.segments / SEGMENT_THREADS < INT32_MAX;
}

static redop_status_t reduce_short(plan_t *plan) {
    const tensor_call_t *call = plan->call;
    segment_params_t *p = &plan->params;
    if (!plan->ragged)
        return launch(plan, PASS_SHORT, p->segments, BLOCKS_TO_FILL);
    gpu_function_t kernel;
    call_took("segments-ragged");
    TRY(get_kernel(&kernel, plan,
                   (kernel_key_t){.kind = &RAGGED, .numbers = {plan->reading, plan->run, true}}));
    return kernel_launch(kernel, divide_up(p->segments, SEGMENT_THREADS), SEGMENT_THREADS,
                         call->stream, (void *[]){p, (void *)call->op->bytes});
}

static redop_status_t reduce_with_list(plan_t *plan, size_t rows) {
    segment_params_t *p = &plan->params;
    TRY(CU(MemsetD32Async, p->tally, 0, sizeof *p->tally / 4, plan->call->stream));
    TRY(reduce_short(plan));
    shape_warp(p, LOG_WARP, rows, plan->run);
    TRY(launch(plan, PASS_PIECES, p->piece_capacity, BLOCKS_FOR_LIST));
    p->partials_in = p->partials_out;
    shape_warp(p, 1, rows >> p->log_piece, plan->merge_run);
    return launch(plan, PASS_MERGE, p->list_capacity, BLOCKS_FOR_LIST);
}

/* The host knows only the mean length. Lane groups are sized for that, and a segment that turns out
 * much longer is put on a list, for whole warps to reduce in pieces. */
static redop_status_t reduce_by_offsets(plan_t *plan, size_t rows) {
    segment_params_t *p = &plan->params;
    size_t mean = rows / p->segments;
    if (plan->reading == READ_ALONG)
        plan->run = run_covering(plan, 2 * mean);
    shape_warp(p, LOG_WARP, rows, plan->run);
    p->log_piece = choose_log_piece(plan, rows, plan->run, THREADS_FOR_LIST);
    shape_warp_for(plan, mean, plan->run);
    p->pieces = 1;
    p->longest = plan->call->op->named->traits & OP_AVERAGES ? MAX_AVERAGED : INT32_MAX;
    plan->ragged = suits_ragged(plan, mean);
    p->longest_short =
        plan->ragged ? RAGGED_MOST_RUNS * plan->run : plan->run << (p->log_width + LOG_SHORT_STEPS);
    if (rows <= p->longest_short)
        return reduce_short(plan);

    size_t listed = min_size(p->segments, rows / p->longest_short);
    size_t pieces = listed + (rows >> p->log_piece);
    if (pieces > UINT32_MAX)
        return FAIL(REDOP_UNSUPPORTED, "%s: %zu rows are too many for one call; split it",
                    plan->call->function, rows);
    size_t list_bytes = sizeof(tally_t) + listed * sizeof(long_segment_t);
    char *scratch;
    TRY(call_borrow(plan->call, &scratch, list_bytes + pieces * p->columns * plan->partial_bytes));
    p->tally = (tally_t *)scratch;
    p->list = (long_segment_t *)(p->tally + 1);
    p->list_capacity = (uint32_t)listed;
    p->partials_out = scratch + list_bytes;
    p->piece_capacity = (uint32_t)pieces;
    return call_give_back(plan->call, scratch, reduce_with_list(plan, rows));
}

redop_status_t segment_reduce(const tensor_call_t *call, const reduction_t *r) {
    const op_t *op = call->op;
    uint32_t reading = choose_reading(op, r), in_size = op->variant->layout.in_size;
    uint32_t lanes = reading == READ_ACROSS ? variant_lanes(op->variant) : 1;
    uint32_t partial_bytes = segment_partial_bytes(lanes, in_size, op->variant->layout.acc_size);
    const char *lowest = r->span.data, *end = lowest + r->span.bytes;
    plan_t plan = {.call = call,
                   .params = {.src = r->src,
                              .dst = r->dst,
                              .whole_begin = round_up((uintptr_t)lowest, 16),
                              .whole_end = round_down((uintptr_t)end, 16),
                              .fault = call->fault,
                              .args = kernel_args_of(op),
                              .outer = r->outer,
                              .reduced = r->reduced,
                              .column_stride = r->column_stride * lanes,
                              .segments = r->segments,
                              .columns = r->columns / lanes,
                              .length = (uint32_t)r->length,
                              .offsets = r->offsets},
                   .reading = reading,
                   .run = choose_run(reading, lanes * in_size, partial_bytes),
                   .merge_run = partial_bytes <= 8    ? 8
                                : partial_bytes <= 32 ? 4
                                                      : 1,
                   .partial_bytes = partial_bytes};
    call_took(reading == READ_ALONG    ? "segments-along"
              : reading == READ_ACROSS ? "segments-across"
                                       : "segments-gather");
    if (r->offsets.data)
        return reduce_by_offsets(&plan, r->length);
    if (suits_batch(&plan))
        return reduce_in_batches(&plan);
    if (!op->each)
        return reduce_fixed(&plan, PASS_FIXED, plan.params.length);

    char *args;
    size_t args_bytes = op->sources * op_args_size(op);
    TRY(call_borrow(call, &args, args_bytes));
    plan.params.args.device = args;
    redop_status_t status = gpu_put(&call->device, args, op->each, args_bytes, call->stream);
    if (status == REDOP_OK)
        status = reduce_fixed(&plan, PASS_FIXED, plan.params.length);
    return call_give_back(call, args, status);
}
