#include "transport/nccl/team_work.h"

#include "base/util.h"
#include "transport/peer/stages.h"

redop_status_t team_work_load(const gpu_comm_t *comm, const op_t *op, bool takes_general) {
    const int ranks = comm->team->base.ranks;
    const kernel_key_t scatter = team_scatter_key(op, ranks), gather = team_gather_key(op, ranks);
    kernel_choice_t kernel;
    TRY(op->wire.group ? kernel_get(&kernel.function, &gather, &comm->device) : REDOP_OK);
    return takes_general ? kernel_choose(&kernel, &scatter, &comm->device)
                         : kernel_get(&kernel.function, &scatter, &comm->device);
}

static redop_status_t make_room(team_work_t *work) {
    if (work->count < work->room)
        return REDOP_OK;
    const size_t room = max_size(2 * work->room, 8);
    call_t *calls = realloc(work->calls, room * sizeof *calls);
    work->calls = calls ? calls : work->calls;
    team_part_t *parts = realloc(work->parts, room * sizeof *parts);
    work->parts = parts ? parts : work->parts;
    work->room = calls && parts ? room : work->room;
    return calls && parts ? REDOP_OK : FAIL_NO_MEMORY();
}

static team_part_t part_of(const call_t *call, const team_move_t *move, size_t unit) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    const int ranks = comm->team->base.ranks;
    team_part_t part = {.gathers = move->gathers,
                        .receiver = !move->gathers       ? NO_RANK
                                    : move->receiver < 0 ? EVERY_RANK
                                                         : (uint8_t)move->receiver,
                        .subtree = move->subtree,
                        .plan = fusion_hash(call),
                        .spoilt = &comm->messages->state->failure};
    call_signature(call, part.signature);
    for (int r = 0; r < ranks; r++)
        part.shards[r] = (shard_t){(move->shards[r].first - move->shards[0].first) * unit,
                                   move->shards[r].count * unit};
    return part;
}

/* Each is planned as a scatter whose shares are all as large as its largest. */
redop_status_t team_work_add(const call_t *call, const team_move_t *move) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    team_work_t *work = &comm->messages->team_work;
    TRY(make_room(work));
    const bool is_bytes = move->gathers && !move->is_coded;
    const size_t size = move->gathers ? call->shape.out_size : call->shape.in_size;
    const team_part_t *part = &work->parts[work->count];
    work->parts[work->count] = part_of(call, move, is_bytes ? size : 1);
    call_t *made = &work->calls[work->count++];
    made->comm = &comm->team->base;
    made->op = is_bytes ? work->bytes : call->op;
    made->refused = false;
    /* A slot holds coded results, as if each rank were a group, but inputs as they are. */
    made->shape = (shape_t){.collective = REDUCE_SCATTER,
                            .ranks = made->comm->ranks,
                            .count = 1,
                            .in_size = op_in_size(&made->op),
                            .out_size = op_in_size(&made->op),
                            .wire_group = !made->op.wire.group ? 0
                                          : move->gathers      ? 1
                                                               : made->comm->ranks};
    for (int r = 0; r < made->comm->ranks; r++)
        made->shape.count = max_size(made->shape.count, part->shards[r].count);
    const size_t skipped = move->shards[0].first * size;
    made->send = move->gathers ? move->from : call->send + skipped;
    made->recv = !move->gathers ? move->to : call->recv ? call->recv + skipped : NULL;
    return REDOP_OK;
}

redop_status_t team_work_launch(const call_t *call, bool overlaps) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    team_work_t *work = &comm->messages->team_work;
    const size_t count = work->count;
    work->count = 0;
    if (count == 0)
        return REDOP_OK;
    /* NCCL's kernel gets the other half. This goes by the plan, which all members share. */
    const size_t blocks = min_size(comm->team->peer->layout.blocks, call->max_blocks);
    const bool shares_blocks = !comm->messages->exchange.is_short;
    TRY(overlaps ? fork_begin(&work->fork, call->stream) : REDOP_OK);
    comm->team->base.timeout_seconds = comm->base.timeout_seconds;
    for (size_t i = 0; i < count; i++) {
        work->calls[i].part = &work->parts[i];
        work->calls[i].stream = overlaps ? work->fork.side : call->stream;
        work->calls[i].max_blocks = shares_blocks ? divide_up(blocks, 2) : blocks;
    }
    peer_plan(work->calls, count);
    bool done;
    for (size_t i = 0; i < count; i++)
        TRY(peer_advance(&work->calls[i], &done));
    return REDOP_OK;
}
