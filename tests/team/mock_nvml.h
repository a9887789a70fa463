/* An NVML that reports whatever a test writes here. */
#pragma once

#include <nvml.h>
#include <stdbool.h>

enum { MOCK_GPUS = 8 };

struct nvmlDevice_st {
    char address[32];
    bool hidden; /* as in a container */
    bool cannot_read[MOCK_GPUS], cannot_write[MOCK_GPUS];
    struct {
        char end[32];
        bool carries_p2p, is_up;
    } links[18];
};

typedef struct {
    struct nvmlDevice_st gpus[MOCK_GPUS]; /* those without an address do not exist */
    bool fails_to_start;
    bool is_hopper; /* which gives a link's state as a field, and older GPUs by a call */
    int users;
} mock_nvml_t;

extern mock_nvml_t mock_nvml;
