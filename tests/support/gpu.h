// Device memory and streams for the GPU tests.
#pragma once

#include <cuda_runtime.h>

#include <dlfcn.h>

#include <chrono>
#include <stdexcept>
#include <thread>

#include "support/oracle.h"

namespace gpu {

inline void check(cudaError_t result) {
    if (result != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(result));
}

// As redop_precompile takes it.
inline int sm() {
    int major = 0, minor = 0;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0));
    return 10 * major + minor;
}

// Ranks are spread over the first GPUs that can all reach each other, since the tests expect a peer
// path. On most machines that is every GPU, or only one.
inline int of_rank(int rank) {
    static const int usable = [] {
        int count = 0, reaches = 1, found = 1;
        check(cudaGetDeviceCount(&count));
        for (; found < count && reaches; found += reaches)
            for (int other = 0; other < found && reaches; other++)
                check(cudaDeviceCanAccessPeer(&reaches, found, other));
        if (found > 1) // or NCCL's default would rule out GPUs on different sockets
            setenv("NCCL_P2P_LEVEL", "SYS", 0);
        return found;
    }();
    return rank % usable;
}

// Makes a GPU current for a while.
class On {
public:
    explicit On(int device) {
        check(cudaGetDevice(&previous_));
        check(cudaSetDevice(device));
    }
    ~On() { cudaSetDevice(previous_); }
    On(const On &) = delete;

private:
    int previous_ = 0;
};

// Keeps later work on the stream waiting for a while.
inline void delay(cudaStream_t stream,
                  std::chrono::milliseconds time = std::chrono::milliseconds(150)) {
    auto pause = [](void *milliseconds) {
        std::this_thread::sleep_for(
            std::chrono::milliseconds(reinterpret_cast<intptr_t>(milliseconds)));
    };
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a graph may run it after any object is gone
    check(cudaLaunchHostFunc(stream, pause, reinterpret_cast<void *>(time.count())));
}

// The runtime will not describe a kernel that it did not load, so this asks the driver.
inline unsigned blocks_of(cudaGraphNode_t kernel) {
    struct {
        void *function;
        unsigned grid[3], rest[27];
    } node = {};
    auto describe = reinterpret_cast<int (*)(cudaGraphNode_t, void *)>(
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGraphKernelNodeGetParams_v2"));
    check(static_cast<cudaError_t>(describe(kernel, &node)));
    return node.grid[0];
}

class Stream {
public:
    Stream() { check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }
    ~Stream() { cudaStreamDestroy(stream_); }
    Stream(const Stream &) = delete;
    operator cudaStream_t() const { return stream_; }
    void wait() const { check(cudaStreamSynchronize(stream_)); }

private:
    cudaStream_t stream_ = nullptr;
};

// Reads and writes are done when they return, and use a stream of their own: the legacy stream
// would wait for kernels that wait for this thread.
inline void copy(void *to, const void *from, size_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
    check(cudaStreamSynchronize(cudaStreamPerThread));
}

class Buffer {
public:
    explicit Buffer(size_t bytes) : size_(bytes) {
        check(cudaMalloc(reinterpret_cast<void **>(&data_), bytes ? bytes : 1));
    }
    explicit Buffer(const oracle::Bytes &content) : Buffer(content.size()) { write(content); }
    Buffer(Buffer &&other) noexcept : data_(other.data_), size_(other.size_) {
        other.data_ = nullptr;
    }
    ~Buffer() { cudaFree(data_); }

    char *data() const { return data_; }
    size_t size() const { return size_; }
    void write(const oracle::Bytes &content, size_t at = 0) const {
        copy(data_ + at, content.data(), content.size());
    }
    oracle::Bytes read(size_t at, size_t bytes) const {
        oracle::Bytes content(bytes);
        copy(content.data(), data_ + at, bytes);
        return content;
    }
    oracle::Bytes read() const { return read(0, size_); }

private:
    char *data_ = nullptr;
    size_t size_;
};

} // namespace gpu
