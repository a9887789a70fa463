// Prints the table of docs/atomics.md: atomic_bench [type...]
#include <algorithm>
#include <cstdio>
#include <future>

#include "atomic/runtime_compiler.h"

namespace {

constexpr unsigned THREADS = 256, MOST = 1 << 24;

struct Load {
    unsigned slots, updates; // at least
};
constexpr Load loads[] = {
    {1, 1 << 12}, {256, 1 << 17}, {1 << 16, 1 << 22}, {MOST, MOST}, {0, MOST}};

bool has_fast_add(redop_type_t type) {
    return type == REDOP_F16 || type == REDOP_BF16 || type == REDOP_F32;
}

// The median of up to nine launches, each on freshly reset slots; fewer once they have taken 5 ms.
double updates_per_nanosecond(const rtc::Program &program, const std::string &kernel,
                              const gpu::Buffer &memory, size_t size, Load load) {
    unsigned count =
        load.slots ? std::max(load.slots, THREADS) : MOST * std::max<size_t>(4 / size, 1);
    cudaEvent_t start = nullptr, stop = nullptr;
    gpu::check(cudaEventCreate(&start));
    gpu::check(cudaEventCreate(&stop));
    program.launch(kernel, 1, 1, memory.data(), load.slots, count); // loads the kernel
    std::vector<float> times;
    for (float spent = 0; times.size() < 9 && spent < 5; spent += times.back()) {
        // Resetting more than is needed keeps the GPU busy while the launch is queued.
        program.launch("reset", std::max(count, MOST / 2) / THREADS, THREADS, memory.data());
        gpu::check(cudaEventRecord(start, cudaStreamPerThread));
        program.launch(kernel, load.updates / THREADS, THREADS, memory.data(), load.slots, count);
        gpu::check(cudaEventRecord(stop, cudaStreamPerThread));
        gpu::check(cudaEventSynchronize(stop));
        gpu::check(cudaEventElapsedTime(&times.emplace_back(), start, stop));
    }
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    std::sort(times.begin(), times.end());
    return load.updates / (1e6 * times[times.size() / 2]);
}

void print_rows(const rtc::Program &program, redop_type_t type, const gpu::Buffer &memory) {
    for (std::string op : {"add", "add_fast", "mul", "max", "max_rising"}) {
        if ((op == "add_fast" && !has_fast_add(type)) || (op == "max_rising" && type != REDOP_F32))
            continue;
        std::printf("| %s | %s |", redop_type_name(type), op.c_str());
        for (Load load : loads) {
            auto rate = [&](const char *form) {
                return updates_per_nanosecond(program, form + op, memory, redop_type_size(type),
                                              load);
            };
            // The plain loop's time can grow as the square of the updates, so they stop at 10 ms.
            double plain = rate("plain_");
            while (load.updates < MOST && load.updates / plain < 1e7) {
                load.updates *= 2;
                plain = rate("plain_");
            }
            double red = rate("red_"), atomic = rate("atomic_");
            std::printf(" %.3g (%.3g, %.3g) |", red, red / plain, atomic / plain);
        }
        std::printf("\n");
    }
}

void print_table(std::vector<std::string> names) {
    if (names.empty())
        names = {"i8",  "u8",   "i16",  "u16", "i32",  "u32", "i64",
                 "u64", "e4m3", "e5m2", "f16", "bf16", "f32", "f64"};
    std::vector<std::pair<redop_type_t, std::future<std::unique_ptr<rtc::Program>>>> programs;
    for (const std::string &name : names) {
        redop_type_t type = REDOP_I8;
        if (redop_type_from_name(&type, name.c_str()) != REDOP_OK)
            throw std::runtime_error(redop_last_error());
        programs.emplace_back(
            type, std::async(std::launch::async, [type] {
                return std::make_unique<rtc::Program>(
                    "#define ELEMENT " + rtc::type_name(type) + "\n#define FAST_ADD_BYTES " +
                        std::to_string(has_fast_add(type) ? redop_type_size(type) : 0) + "\n" +
                        rtc::source_of("bench.cu"),
                    "sm_" + std::to_string(gpu::sm()));
            }));
    }
    for (auto &program : programs)
        program.second.wait();
    gpu::Buffer memory(size_t{MOST} * 8);
    std::printf("G updates/s of red_ (speed of red_, and of atomic_, over the plain loop's)\n"
                "| type | op | 1 slot | 256 slots | 64 Ki slots | 16 Mi slots | a word each |\n"
                "|---|---|---|---|---|---|---|\n");
    for (auto &[type, program] : programs)
        print_rows(*program.get(), type, memory);
}

} // namespace

int main(int argc, char **argv) {
    try {
        print_table({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
