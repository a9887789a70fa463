/* Thresholds and block counts. None of them changes a result. */
#ifndef REDOP_PLAN_TUNING_H
#define REDOP_PLAN_TUNING_H

#include <stddef.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* The peer path takes as many blocks as NCCL takes channels on the same link: before Blackwell, and
 * from then on. */
typedef struct {
    size_t blocks, later_blocks;
} link_tuning_t;
#define LINK_TUNING                                                                                \
    {                                                                                              \
        [LINK_SAME_GPU] = {64, 64}, [LINK_NVLINK] = {24, 32}, [LINK_PCIE] = {4, 4},                \
        [LINK_HOST_MEMORY] = {4, 4},                                                               \
    }
enum { FIRST_BLACKWELL_SM = 100 };
/* For the other paths. */
#define DEFAULT_BLOCKS ((size_t)16)

/* A call in a list gets a block for each this many bytes, or for fewer if blocks would be idle. */
#define LIST_BYTES_PER_BLOCK (128 * KIB)
/* NCCL keeps a group this small on one channel, where it works even if ranks group differently. */
#define LIST_UNSPREAD_BYTES (4 * KIB)

/* The staging slots of all ranks on a GPU: small enough to stay in L2. An all-reduce streams more
 * output past them, and fills every slot. */
#define STAGING_BYTES_PER_RANK (16 * MIB)
#define STAGING_BYTES_PER_GPU (32 * MIB)
#define ALLREDUCE_STAGING_BYTES_PER_GPU (16 * MIB)
/* It still fills this much of a slot, since shorter steps lose more to their barriers. */
#define ALLREDUCE_LEAST_TILE_BYTES (16 * KIB)

/* An LL call takes another block for each this many packs, until it has all that it may. */
#define LL_PACKS_PER_BLOCK ((size_t)256)
/* If a block would send more packs than this in one shot, two shots are quicker. */
#define ONE_SHOT_MOST_PACKS ((size_t)448)
/* If a block would send more packs than this times the ranks, Simple is quicker. The limit grows
 * with the ranks because Simple's barriers do. */
#define LL_MOST_PACKS_PER_RANK ((size_t)512)
/* A Simple call takes fewer blocks rather than give a warp group a smaller tile than this. */
#define MIN_TILE_PACKS ((size_t)64)

/* Through host memory. A rank's staging is small enough to stay in the CPU's cache. */
#define HOST_STAGING_BYTES (1 * MIB)
/* LL's flags double the bytes on the link, so it takes only calls that send up to this much. Its
 * lines hold more, for the calls of a list, which have one channel each. */
#define HOST_LL_BYTES (32 * KIB)
#define HOST_LINES_BYTES (64 * KIB)
/* A list takes one shot if a rank then reads up to this much. The second is for a reduce, and for
 * two ranks, where one shot sends no more than two. */
#define HOST_ONE_SHOT_BYTES (16 * KIB)
#define HOST_LEAN_ONE_SHOT_BYTES (512 * KIB)
/* A Simple call takes this many steps, so that its writes and reads overlap, unless a warp group
 * would then send less than this in one. */
#define HOST_STEPS ((size_t)4)
#define HOST_STEP_BYTES (16 * KIB)

/* On the int8 wire, a list takes one shot if all ranks together then read up to this much. */
#define WIRE_ONE_SHOT_BYTES (512 * KIB)

/* The CPU folds calls of this much input or more, if at set-up it was quicker by this factor on a
 * call of this size. The margin is for a CPU that the program has yet to load. */
#define CPU_FOLD_LEAST_BYTES (1 * MIB)
#define CPU_FOLD_MARGIN 1.1
#define CPU_FOLD_TRIAL_BYTES (8 * MIB)
#define CPU_FOLD_MOST_THREADS ((size_t)4)
/* A thread that awaits work spins this long. It then naps for this share of the time so far. */
#define CPU_FOLD_SPIN_SECONDS 30e-6
#define CPU_FOLD_NAP_SHARE (1.0 / 64)
#define CPU_FOLD_LONGEST_NAP 10e-3
#define CPU_FOLD_TIMER_SLACK_NS 15000

/* The nccl path: bytes received in a round. */
#define NCCL_ROUND_BYTES (64 * MIB)

/* The nodes path overlaps its levels across rounds: at least this many, of at least this size. */
#define NODES_ROUNDS ((size_t)8)
#define NODES_ROUND_BYTES (4 * MIB)
#define NODES_CODED_ROUND_BYTES (16 * MIB) /* which sends about as much */

/* A call is short if no result has to come back, and a rank sends no more than this in a step. A
 * scatter may send it to each peer, since being short adds nothing to its bytes. */
#define SHORT_STEP_BYTES (256 * KIB)
/* The most data that a rank's letters of one step hold together, and that each holds at least. */
#define LETTERS_BYTES (32 * KIB)
#define LETTER_LEAST_BYTES (2 * KIB)
#define LETTER_MOST_BYTES (16 * KIB)
/* A group's calls of up to the first size become one, of up to the second. */
#define FUSED_CALL_BYTES (1 * MIB)
#define FUSION_BYTES (8 * MIB)

/* Shared memory: what a rank reads from the others in one shot, and stages in a step of two. */
#define SHARED_ONE_SHOT_BYTES (8 * KIB)
#define SHARED_STEP_BYTES (128 * KIB)
#define SHARED_STRETCH_BYTES (4 * KIB) /* folded and handed back while it is still in L1 */

/* MPI messages: the same two. */
#define MESSAGE_ONE_SHOT_BYTES (16 * KIB)
#define MESSAGE_ROUND_BYTES (4 * MIB)
#define MESSAGE_BYTES_PER_RANK (32 * KIB) /* of scratch, once that comes to more */

#endif
