#include "dropin/mpi/nonblocking.h"

#include "base/log.h"
#include "dropin/mpi/channel.h"
#include "dropin/mpi/comms.h"
#include "dropin/mpi/state.h"

/* Up to here a gather is the quicker way. A reduce's also lets the other ranks go on. */
enum { SMALL_GATHER_BYTES = 64 << 10, SMALL_REDUCE_BYTES = 8 << 10 };

/* Under ULFM, a rank that gave up would leave the others waiting for its next step. */
static bool may_take_steps(const reduction_t *call) {
    return requests_advance_by_themselves() && channel_is_common() && !job_tolerates_faults() &&
           !comm_spans_jobs(call->comm);
}

int serve_nonblocking(const served_t *served, size_t gather_limit) {
    const reduction_t *call = served->call;
    size_t bytes = served->share.inputs * served->element->size,
           ranks = (size_t)served->share.ranks;
    if (ranks == 1 || bytes <= SMALL_GATHER_BYTES / ranks ||
        (call->kind == TO_ROOT && bytes <= SMALL_REDUCE_BYTES))
        return serve_gathered(served);
    if (may_take_steps(call))
        return serve_in_steps(served);
    if (bytes <= gather_limit / ranks)
        return serve_gathered(served);
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (served->share.rank == 0 && !atomic_flag_test_and_set(&said))
        say("%s of %zu bytes on %zu ranks is left to MPI, whose bits may differ: to serve it here "
            "takes more memory than REDOP_GATHER_BYTES allows",
            call->function, bytes, ranks);
    return forward(call);
}
