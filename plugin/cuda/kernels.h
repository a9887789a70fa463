/* Kernels, specialised on op, type and rank count: compiled, cached and loaded. */
#ifndef REDOP_CUDA_KERNELS_H
#define REDOP_CUDA_KERNELS_H

#include <string.h>

#include "base/files.h"
#include "cuda/device.h"
#include "cuda/general.h"
#include "kernels/abi.h"
#include "op/op.h"

enum { KERNEL_NUMBERS = 4, KERNEL_WORDS = 3 };

/* Known by its address, so it must have static storage. */
typedef struct {
    const char *header; /* kernels/<header>.cuh */
    const char *function;
    /* The macros that take a key's numbers and words, before the header. */
    const char *numbers[KERNEL_NUMBERS], *words[KERNEL_WORDS];
} kernel_kind_t;

/* All that a kernel is compiled for, but the GPU. Words are known by their addresses too. */
typedef struct {
    variant_t *variant; /* NULL if it depends on no op */
    const kernel_kind_t *kind;
    int ranks;
    uint32_t numbers[KERNEL_NUMBERS];
    const char *words[KERNEL_WORDS];
} kernel_key_t;

static inline bool kernel_keys_equal(const kernel_key_t *a, const kernel_key_t *b) {
    return a->kind == b->kind && a->ranks == b->ranks && a->variant == b->variant &&
           memcmp(a->numbers, b->numbers, sizeof a->numbers) == 0 &&
           memcmp(a->words, b->words, sizeof a->words) == 0;
}

extern const kernel_kind_t KERNEL_FOLD[1], KERNEL_LL[1], KERNEL_SIMPLE[1], KERNEL_CPU_FOLD[1];
extern const kernel_kind_t KERNEL_WIRE_FOLD[1], KERNEL_WIRE[1], KERNEL_GATHER[1];
/* These depend on no op. */
enum { GUARD_SEAL, GUARD_OPEN, GUARD_CLOSE, GUARD_COPY_FUSED, GUARD_KERNELS };
extern const kernel_kind_t KERNEL_PUT[1], KERNEL_GUARD[GUARD_KERNELS];

static inline kernel_key_t peer_kernel_key(const op_t *op, bool is_ll, int ranks) {
    return (kernel_key_t){.variant = op->variant,
                          .kind = op->wire.group ? KERNEL_WIRE
                                  : is_ll        ? KERNEL_LL
                                                 : KERNEL_SIMPLE,
                          .ranks = ranks,
                          .numbers = {op->wire.group == 1}};
}

/* A node's team scatters into accumulators, or on the int8 wire into what its stage says. */
static inline kernel_key_t team_scatter_key(const op_t *op, int ranks) {
    return (kernel_key_t){.variant = op->variant,
                          .kind = op->wire.group ? KERNEL_WIRE : KERNEL_SIMPLE,
                          .ranks = ranks,
                          .numbers = {0, !op->wire.group}};
}

/* It gathers coded results for an op that takes the int8 wire, and otherwise bytes. */
static inline kernel_key_t team_gather_key(const op_t *op, int ranks) {
    return (kernel_key_t){.variant = op->variant,
                          .kind = KERNEL_GATHER,
                          .ranks = ranks,
                          .numbers = {op->wire.group != 0}};
}

/* It is a general kernel, and there is no other of its kind. */
static inline kernel_key_t cpu_fold_kernel_key(void) {
    return (kernel_key_t){.kind = KERNEL_CPU_FOLD, .ranks = GENERAL_NCCL};
}

/* The general kernel that stands in for this kind; a key with no kind if none does. */
kernel_key_t kernel_general(const kernel_kind_t *kind, general_family_t family);

/* Needs no GPU. */
redop_status_t kernel_image(blob_t *image, const kernel_key_t *key, int sm);

/* The device must be current for the next four. Loading a kernel waits for the device. */
bool kernel_is_loaded(const kernel_key_t *key, const device_t *device);
redop_status_t kernel_load(const kernel_key_t *key, const blob_t *image, const device_t *device);

/* Compiles and loads the kernel if need be. Takes no lock once it is loaded. */
redop_status_t kernel_get(gpu_function_t *function, const kernel_key_t *key,
                          const device_t *device);

typedef struct {
    gpu_function_t function;
    int general_op; /* -1 if the kernel is the op's own */
} kernel_choice_t;

/* As kernel_get, but takes a general kernel that is loaded rather than wait for the device. */
redop_status_t kernel_choose(kernel_choice_t *choice, const kernel_key_t *key,
                             const device_t *device);

/* Fills in the layout of a user's op, with NVRTC. */
redop_status_t kernel_describe(variant_t *variant);

static inline redop_status_t kernel_launch(gpu_function_t function, size_t blocks, size_t threads,
                                           redop_stream_t stream, void **parameters) {
    return CU(LaunchKernel, function, (unsigned)blocks, 1, 1, (unsigned)threads, 1, 1, 0, stream,
              parameters, NULL);
}

/* For a kernel that writes to other GPUs. Where the device can, it starts while the stream's
 * previous kernel ends, which hides most of the time between two small calls: so it must begin with
 * ptx::await_previous_kernel. In the remote `sync_domain`, other kernels' fences do not wait for
 * its writes. It has one parameter, of which only the first `bytes` are passed. */
static inline redop_status_t kernel_launch_early(const device_t *device, gpu_function_t function,
                                                 size_t blocks, size_t threads,
                                                 uint64_t sync_domain, redop_stream_t stream,
                                                 void *parameter, size_t bytes) {
    enum { FIRST_SM_WITH_DOMAINS = 90 };
    gpu_launch_attribute_t attributes[] = {{.id = GPU_LAUNCH_SYNC_DOMAIN, .value = {sync_domain}},
                                           {.id = GPU_LAUNCH_EARLY, .value = {1}}};
    unsigned count = device->launches_early ? 2 : device->sm >= FIRST_SM_WITH_DOMAINS;
    gpu_launch_t launch = {
        {(unsigned)blocks, 1, 1}, {(unsigned)threads, 1, 1}, 0, stream, attributes, count};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA's keys are numbers in pointers */
    void *extra[] = {(void *)GPU_PARAMETER_BUFFER, parameter, (void *)GPU_PARAMETER_BYTES, &bytes,
                     NULL};
    return CU(LaunchKernelEx, &launch, function, NULL, extra);
}

static inline uint32_t variant_lanes(const variant_t *variant) {
    return pack_lanes(variant->layout.in_size, variant->layout.acc_size, variant->layout.out_size);
}

static inline bool op_takes_ll(const op_t *op) {
    return !op->wire.group &&
           pack_fits_lines(variant_lanes(op->variant) * (uint32_t)op_in_size(op));
}

static inline kernel_args_t kernel_args_of(const op_t *op) {
    return (kernel_args_t){.device = op->device,
                           .required_bits = op_required_bits(op),
                           .stride = op->sources ? (uint32_t)op_args_size(op) : 0,
                           .bytes = (uint16_t)op_args_size(op),
                           .given = op->given,
                           .narrow_type = op->narrow_scalar ? (uint8_t)op->type->id : 0};
}

#endif
