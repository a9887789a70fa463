// What a kernel that was compiled for the CPU asks of the simulated GPU.
#pragma once

#include <cstddef>
#include <cstdint>

namespace simulator {

struct Dimension {
    unsigned x;
};

struct Place {
    Dimension thread, block, threads, blocks;
};

// The running thread's.
extern Place place;

// Lets other threads run. A spinning thread always does, and others at random.
void yield();
void maybe_yield();

// Waits for `threads` threads of this block. Returns whether any gave a true condition.
bool barrier(unsigned name, unsigned threads, bool condition);

uint64_t nanoseconds();

// Ends the program unless these bytes are aligned to their size, and lie in one allocation.
void check_access(const void *address, size_t bytes);

// Whether the link to host memory has taken over this store of 16 bytes, to make it later or never.
bool link_holds(void *to, const void *bytes);

// What a compiled kernel exports, as `simulated_kernel`.
struct Kernel {
    void (*run)(void *const *parameters);
    const size_t *parameter_sizes;
    size_t parameter_count;
    char *shared_begin, *shared_end;
};

} // namespace simulator
