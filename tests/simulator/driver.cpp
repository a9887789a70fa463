// The CUDA driver calls that the fused transports make, on one simulated GPU.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "simulator/device.h"

extern "C" {
#include "cuda/driver.h"
}

using simulator::Stream;

namespace {

constexpr size_t MOST_PARAMETER_BYTES = 4096, GRANULE = size_t{1} << 16;

struct Function {
    std::string unit, name;
    const simulator::Kernel *kernel = nullptr;
};

// Whether the latest record of it has run.
using Event = std::shared_ptr<bool>;

thread_local gpu_context_t current;
std::set<char *> reserved;

gpu_context_t the_context() {
    static char context;
    return reinterpret_cast<gpu_context_t>(&context);
}

template <class T, class U>
int give(T *result, U value) {
    *result = value;
    return 0;
}

int enqueue(Stream *stream, simulator::Task task) {
    const std::lock_guard guard(simulator::lock);
    stream->tasks.push_back(std::move(task));
    return 0;
}

int enqueue_action(Stream *stream, const std::function<void()> &action) {
    return enqueue(stream, [action] {
        action();
        return true;
    });
}

int query(const std::function<bool()> &is_ready) {
    const std::lock_guard guard(simulator::lock);
    for (int i = 0; i < 8 && !is_ready(); i++)
        simulator::tick();
    return is_ready() ? 0 : GPU_NOT_READY;
}

// `extra` gives the bytes of a kernel's only parameter, or the first of them.
std::vector<std::vector<char>> copy_parameters(const simulator::Kernel &kernel, void **parameters,
                                               void **extra) {
    std::vector<std::vector<char>> copies;
    for (size_t i = 0; i < kernel.parameter_count; i++) {
        const size_t size = kernel.parameter_sizes[i];
        const size_t given = parameters ? size : *static_cast<size_t *>(extra[3]);
        if (given > size || size > MOST_PARAMETER_BYTES)
            simulator::fault("too many bytes of parameters");
        memcpy(copies.emplace_back(size, 0x5a).data(), parameters ? parameters[i] : extra[1],
               given);
    }
    return copies;
}

} // namespace

// These take the simulator's types for the driver's handles, so they are known only by symbol.
#define DRIVER(symbol, ...)                                                                        \
    extern "C" int simulated_##symbol(__VA_ARGS__) __asm__(#symbol);                               \
    int simulated_##symbol(__VA_ARGS__)

DRIVER(cuInit, unsigned) { return 0; }
DRIVER(cuDriverGetVersion, int *version) { return give(version, 12080); }
DRIVER(cuGetErrorString, int, const char **text) { return give(text, "not simulated"); }
DRIVER(cuDevicePrimaryCtxRetain, gpu_context_t *context, int) {
    return give(context, the_context());
}
DRIVER(cuCtxGetCurrent, gpu_context_t *context) { return give(context, current); }
DRIVER(cuCtxSetCurrent, gpu_context_t context) { return give(&current, context); }
DRIVER(cuCtxGetDevice, int *ordinal) { return give(ordinal, 0); }
DRIVER(cuCtxGetId, gpu_context_t, unsigned long long *id) { return give(id, 1); }
DRIVER(cuDeviceGetUuid_v2, char *uuid, int) { return give(uuid, 1); }
DRIVER(cuDeviceGetPCIBusId, char *id, int size, int) {
    return snprintf(id, size, "0000:ff:1f.0") < 0;
}
DRIVER(cuDeviceGetAttribute, int *value, int attribute, int) {
    return give(value, attribute == GPU_MAJOR ? 9 : attribute == GPU_MULTIPROCESSORS ? 132 : 0);
}
DRIVER(cuThreadExchangeStreamCaptureMode, int *) { return 0; }

DRIVER(cuModuleLoadData, std::string **module, const char *image) {
    return give(module, new std::string(image));
}
DRIVER(cuModuleGetFunction, Function **function, const std::string *module, const char *name) {
    return give(function, new Function{*module, name});
}

DRIVER(cuLaunchKernelEx, const gpu_launch_t *launch, Function *function, void **parameters,
       void **extra) {
    const std::lock_guard guard(simulator::lock);
    if (!function->kernel)
        function->kernel = &simulator::compile(function->unit, function->name);
    auto *stream = reinterpret_cast<Stream *>(launch->stream);
    stream->launches++;
    return enqueue(stream, simulator::launch(*function->kernel,
                                             copy_parameters(*function->kernel, parameters, extra),
                                             launch->grid[0], launch->block[0]));
}

DRIVER(cuLaunchKernel, Function *function, unsigned blocks, unsigned, unsigned, unsigned threads,
       unsigned, unsigned, unsigned, redop_stream_t stream, void **parameters, void **extra) {
    const gpu_launch_t launch = {{blocks, 1, 1}, {threads, 1, 1}, 0, stream, nullptr, 0};
    return simulated_cuLaunchKernelEx(&launch, function, parameters, extra);
}

DRIVER(cuMemHostAlloc, char **memory, size_t bytes, unsigned) {
    return give(memory, simulator::allocate(bytes));
}
DRIVER(cuMemFreeHost, char *memory) {
    simulator::release(memory);
    return 0;
}
DRIVER(cuMemAlloc_v2, char **memory, size_t bytes) {
    return give(memory, simulator::allocate(bytes));
}
DRIVER(cuMemFree_v2, char *memory) { return simulated_cuMemFreeHost(memory); }
DRIVER(cuMemHostRegister_v2, char *start, size_t bytes, unsigned) {
    return simulator::pin(start, bytes) ? 0 : GPU_OUT_OF_MEMORY;
}
DRIVER(cuMemHostUnregister, char *start) {
    simulator::unpin(start);
    return 0;
}
DRIVER(cuMemHostGetDevicePointer_v2, char **seen, char *start, unsigned) {
    return give(seen, start);
}
DRIVER(cuMemcpyAsync, void *to, const void *from, size_t bytes, Stream *stream) {
    return enqueue_action(stream, [=] { memcpy(to, from, bytes); });
}
DRIVER(cuMemsetD32Async, unsigned *to, unsigned word, size_t count, Stream *stream) {
    return enqueue_action(stream, [=] { std::fill_n(to, count, word); });
}

// A handle is a file descriptor, and each rank maps the files at addresses of its own.
DRIVER(cuMemGetAllocationGranularity, size_t *granule, const void *, int) {
    return give(granule, GRANULE);
}
DRIVER(cuMemCreate, unsigned long long *handle, size_t bytes, const void *, unsigned long long) {
    *handle = memfd_create("simulated", MFD_CLOEXEC);
    return ftruncate(static_cast<int>(*handle), static_cast<off_t>(bytes)) != 0;
}
DRIVER(cuMemExportToShareableHandle, int *descriptor, unsigned long long handle, int,
       unsigned long long) {
    return give(descriptor, dup(static_cast<int>(handle)));
}
DRIVER(cuMemImportFromShareableHandle, unsigned long long *handle, intptr_t descriptor, int) {
    return give(handle, dup(static_cast<int>(descriptor)));
}
DRIVER(cuMemRelease, unsigned long long handle) { return close(static_cast<int>(handle)); }
DRIVER(cuMemAddressReserve, char **start, size_t bytes, size_t, void *, unsigned long long) {
    const std::lock_guard guard(simulator::lock);
    return give(start, *reserved.insert(simulator::allocate(bytes)).first);
}
DRIVER(cuMemAddressFree, char *start, size_t) {
    const std::lock_guard guard(simulator::lock);
    reserved.erase(start);
    return simulated_cuMemFreeHost(start);
}
DRIVER(cuMemRetainAllocationHandle, unsigned long long *handle, void *address) {
    const std::lock_guard guard(simulator::lock);
    return reserved.count(simulator::allocation_of(address).first)
               ? give(handle, memfd_create("retained", MFD_CLOEXEC))
               : GPU_INVALID_VALUE;
}
DRIVER(cuMemMap, char *at, size_t bytes, size_t, unsigned long long handle, unsigned long long) {
    return mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, static_cast<int>(handle),
                0) == MAP_FAILED;
}
DRIVER(cuMemSetAccess, char *, size_t, const void *, size_t) { return 0; }
DRIVER(cuMemUnmap, char *at, size_t bytes) { return mprotect(at, bytes, PROT_NONE); }
DRIVER(cuIpcGetMemHandle, gpu_ipc_handle_t *, void *) { return 0; }

DRIVER(cuMemGetAddressRange_v2, char **start, size_t *size, const void *address) {
    std::tie(*start, *size) = simulator::allocation_of(address);
    return *start ? 0 : GPU_INVALID_VALUE;
}
DRIVER(cuPointerGetAttributes, unsigned count, const int *wanted, void **answers,
       const void *address) {
    const auto [start, size] = simulator::allocation_of(address);
    for (unsigned i = 0; i < count; i++) {
        if (wanted[i] == GPU_POINTER_START || wanted[i] == GPU_POINTER_MAPPING)
            *static_cast<char **>(answers[i]) = start;
        else if (wanted[i] == GPU_POINTER_SIZE || wanted[i] == GPU_POINTER_MAPPING_SIZE)
            *static_cast<size_t *>(answers[i]) = size;
        else
            *static_cast<int *>(answers[i]) =
                wanted[i] == GPU_POINTER_KIND && start ? GPU_MEMORY_DEVICE : 0;
    }
    return 0;
}

DRIVER(cuStreamCreate, Stream **stream, unsigned) { return give(stream, new Stream); }
DRIVER(cuStreamSynchronize, const Stream *stream) {
    simulator::synchronize(*stream);
    return 0;
}
DRIVER(cuStreamDestroy_v2, const Stream *stream) {
    simulator::synchronize(*stream);
    delete stream;
    return 0;
}
DRIVER(cuStreamQuery, const Stream *stream) {
    return query([=] { return stream->tasks.empty(); });
}
DRIVER(cuStreamGetId, const Stream *stream, unsigned long long *id) {
    return give(id, reinterpret_cast<uintptr_t>(stream));
}
DRIVER(cuStreamGetCaptureInfo_v2, const Stream *, int *state) { return give(state, 0); }

DRIVER(cuEventCreate, Event **event, unsigned) {
    return give(event, new Event(std::make_shared<bool>(true)));
}
DRIVER(cuEventDestroy_v2, const Event *event) {
    delete event;
    return 0;
}
DRIVER(cuEventRecord, Event *event, Stream *stream) {
    const std::lock_guard guard(simulator::lock);
    *event = std::make_shared<bool>(false);
    return enqueue_action(stream, [reached = *event] { *reached = true; });
}
DRIVER(cuStreamWaitEvent, Stream *stream, const Event *event, unsigned) {
    const std::lock_guard guard(simulator::lock);
    return enqueue(stream, [reached = *event] { return *reached; });
}
DRIVER(cuEventQuery, const Event *event) {
    return query([=] { return **event; });
}
DRIVER(cuEventSynchronize, const Event *event) {
    Stream waiting;
    simulated_cuStreamWaitEvent(&waiting, event, 0);
    return simulated_cuStreamSynchronize(&waiting);
}
