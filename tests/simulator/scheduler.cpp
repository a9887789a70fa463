// Runs the threads of kernels as fibers, in an order that a seed decides.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <random>
#include <thread>

#include "simulator/device.h"
#include "support/sandbox.h"

namespace simulator {

std::recursive_mutex lock;
Place place;

namespace {

constexpr size_t STACK_BYTES = size_t{128} << 10;
constexpr uint64_t TICK_NANOSECONDS = 20000;
constexpr size_t QUICK_TICKS = 2000, MOST_TICKS = 2000000;
constexpr unsigned BARRIERS = 16, WARP = 32;

// swapcontext makes a system call, so a context only starts a fiber, which later kernels reuse.
struct Fiber {
    jmp_buf context;
    const unsigned *awaited = nullptr; // A barrier's generation, which must pass `generation`.
    unsigned generation = 0;
    bool ended = false;
};

struct Barrier {
    unsigned arrived = 0, generation = 0;
    bool any = false, answer = false;
};

struct Block {
    std::vector<Fiber *> fibers;
    std::vector<char> shared;
    Barrier barriers[BARRIERS];
    size_t running = 0;
    unsigned pace = 1;
};

struct Grid {
    const Kernel &kernel;
    std::vector<std::vector<char>> parameters;
    std::vector<Block> blocks;
    unsigned threads;
    std::vector<void *> pointers = {};
};

std::minstd_rand chance(sandbox::number("SIMULATOR_SEED", 1));
std::vector<Stream *> streams;
std::vector<Fiber *> idle_fibers;
uint64_t now = 1;
jmp_buf scheduler;
Grid *grid;
Block *block;
Fiber *fiber;

void resume() {
    if (!_setjmp(scheduler))
        _longjmp(fiber->context, 1);
}

void run_kernels() {
    for (yield();; yield()) {
        grid->kernel.run(grid->pointers.data());
        fiber->ended = true;
    }
}

Fiber *take_fiber() {
    if (!idle_fibers.empty()) {
        fiber = idle_fibers.back();
        idle_fibers.pop_back();
        fiber->ended = false;
        return fiber;
    }
    ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_size = STACK_BYTES;
    start.uc_stack.ss_sp = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (start.uc_stack.ss_sp == MAP_FAILED)
        fault("no memory for a thread's stack");
    madvise(start.uc_stack.ss_sp, STACK_BYTES, MADV_NOHUGEPAGE);
    makecontext(&start, run_kernels, 0);
    fiber = new Fiber;
    if (!_setjmp(scheduler))
        setcontext(&start);
    return fiber;
}

// Most things run in every tick, and a few lag far behind.
unsigned draw_pace() { return chance() % 4 ? 1 : 1 + chance() % 6; }

void start(Grid &launched) {
    for (std::vector<char> &parameter : launched.parameters)
        launched.pointers.push_back(parameter.data());
    for (Block &each : launched.blocks) {
        each.shared.assign(launched.kernel.shared_end - launched.kernel.shared_begin, 0x5a);
        each.running = launched.threads;
        each.pace = draw_pace();
        while (each.fibers.size() < launched.threads)
            each.fibers.push_back(take_fiber());
    }
}

// Each thread that can run does, until it next yields. Now and then a warp is passed over.
void sweep_block() {
    std::copy(block->shared.begin(), block->shared.end(), grid->kernel.shared_begin);
    const unsigned first = chance() % grid->threads, lagging_warp = chance() % 64;
    for (unsigned i = 0; i < grid->threads; i++) {
        place.thread.x = (first + i) % grid->threads;
        Fiber *&thread = block->fibers[place.thread.x];
        if (!thread || place.thread.x / WARP == lagging_warp ||
            (thread->awaited && *thread->awaited == thread->generation))
            continue;
        fiber = thread;
        resume();
        if (fiber->ended) {
            idle_fibers.push_back(std::exchange(thread, nullptr));
            block->running--;
        }
    }
    std::copy(grid->kernel.shared_begin, grid->kernel.shared_end, block->shared.begin());
}

bool sweep(Grid &launched) {
    if (launched.pointers.empty())
        start(launched);
    grid = &launched;
    place.threads.x = launched.threads;
    place.blocks.x = launched.blocks.size();
    bool ended = true;
    for (place.block.x = 0; place.block.x < place.blocks.x; place.block.x++) {
        block = &launched.blocks[place.block.x];
        if (block->running && chance() % block->pace == 0)
            sweep_block();
        ended &= block->running == 0;
    }
    return ended;
}

} // namespace

void fault(const std::string &what) {
    fprintf(stderr, "the simulated GPU found %s (block %u, thread %u)\n", what.c_str(),
            place.block.x, place.thread.x);
    abort();
}

void yield() {
    if (!_setjmp(fiber->context))
        _longjmp(scheduler, 1);
}

void maybe_yield() {
    if (chance() % 32 == 0)
        yield();
}

bool barrier(unsigned name, unsigned threads, bool condition) {
    Barrier &own = block->barriers[name];
    own.any |= condition;
    if (++own.arrived == threads) {
        own.arrived = 0;
        own.answer = std::exchange(own.any, false);
        own.generation++;
    } else {
        fiber->awaited = &own.generation;
        fiber->generation = own.generation;
        yield();
        fiber->awaited = nullptr;
    }
    return own.answer;
}

uint64_t nanoseconds() { return now; }

Stream::Stream() {
    const std::lock_guard guard(lock);
    streams.push_back(this);
}

Stream::~Stream() {
    const std::lock_guard guard(lock);
    streams.erase(std::find(streams.begin(), streams.end(), this));
}

Task launch(const Kernel &kernel, std::vector<std::vector<char>> parameters, unsigned blocks,
            unsigned threads) {
    auto launched = std::make_shared<Grid>(
        Grid{kernel, std::move(parameters), std::vector<Block>(blocks), threads});
    return [launched] { return sweep(*launched); };
}

void tick() {
    const std::lock_guard guard(lock);
    now += TICK_NANOSECONDS;
    deliver_held_stores();
    for (Stream *stream : streams) {
        if (chance() % 32 == 0)
            stream->pace = draw_pace();
        while (!stream->tasks.empty() && chance() % stream->pace == 0 && stream->tasks.front()())
            stream->tasks.pop_front();
    }
}

// A long wait may be for a watchdog thread, which lives in real time.
void synchronize(const Stream &stream) {
    for (size_t ticks = 0; ticks < MOST_TICKS; ticks++) {
        if (ticks > QUICK_TICKS && ticks % 128 == 0)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        const std::lock_guard guard(lock);
        if (stream.tasks.empty())
            return;
        tick();
    }
    fault("a stream that never ends");
}

} // namespace simulator
