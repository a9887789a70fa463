// The simulated GPU. Each thread of a kernel is a fiber, and a seeded scheduler interleaves the
// kernels of all streams. It runs only while some host thread waits for it.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "simulator/runtime.h"

namespace simulator {

// Guards everything in the simulator.
extern std::recursive_mutex lock;

[[noreturn]] void fault(const std::string &what);

// A task is called until it returns true.
using Task = std::function<bool()>;

struct Stream {
    std::deque<Task> tasks;
    size_t launches = 0;
    unsigned pace = 1; // Its first task runs in one of this many ticks.

    Stream();
    ~Stream();
    Stream(const Stream &) = delete;
};

Task launch(const Kernel &kernel, std::vector<std::vector<char>> parameters, unsigned blocks,
            unsigned threads);

// Gives each stream a chance to run, and advances the clock.
void tick();
// Ticks until the stream is empty. A deadlock is a fault.
void synchronize(const Stream &stream);

// Device memory has a forbidden page on either side. Returns its start, which is page-aligned.
char *allocate(size_t bytes);
void release(char *start);
// Returns the start and size of the allocation that holds this byte, or zeros.
std::pair<char *, size_t> allocation_of(const void *address);

// How the link to pinned host memory misbehaves.
struct HostLink {
    size_t most_pinned = SIZE_MAX; // pieces of memory
    size_t holds_every = 0;        // Of the stores that need a fence, this one is held back,
    uint64_t holds_for_ns = 0;     // for so long.
};
extern HostLink host_link;

// Lets kernels reach host memory.
bool pin(char *start, size_t bytes);
void unpin(char *start);
// Makes the stores that have been held back for long enough.
void deliver_held_stores();

// Compiles a kernel's text with the host's C++ compiler, and loads it.
const Kernel &compile(const std::string &unit, const std::string &function);

} // namespace simulator
