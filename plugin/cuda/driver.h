/* The part of the CUDA driver API that redop uses. It is declared here and bound at run time, so
 * that the library builds and loads without CUDA; tests/core/abi_test.cpp holds it to cuda.h. */
#ifndef REDOP_CUDA_DRIVER_H
#define REDOP_CUDA_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct CUctx_st *gpu_context_t;
typedef struct CUmod_st *gpu_module_t;
typedef struct CUfunc_st *gpu_function_t;
typedef struct CUevent_st *gpu_event_t;
typedef struct CUmemPoolHandle_st *gpu_pool_t;
typedef struct CUgraph_st *gpu_graph_t;
typedef struct CUgraphNode_st *gpu_node_t;
typedef struct {
    char bytes[64];
} gpu_ipc_handle_t;

typedef struct {
    int id;
    uint64_t value[8];
} gpu_launch_attribute_t;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    redop_stream_t stream;
    gpu_launch_attribute_t *attributes;
    unsigned attribute_count;
} gpu_launch_t;

typedef struct {
    int kind, ordinal;
} gpu_location_t;

typedef struct {
    int kind, handle_kinds;
    gpu_location_t location;
    uint64_t unused[2];
} gpu_allocation_t;

typedef struct {
    int kind, handle_kinds;
    gpu_location_t location;
    uint64_t unused[9];
} gpu_pool_properties_t;

typedef struct {
    gpu_location_t location;
    int flags;
} gpu_access_t;

/* Our name, cuda.h's, and the value. */
#define GPU_CONSTANTS(X)                                                                           \
    X(GPU_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE, 1)                                              \
    X(GPU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                              \
    X(GPU_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                    \
    X(GPU_PEER_ALREADY_ENABLED, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)                       \
    X(GPU_MULTIPROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                           \
    X(GPU_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                 \
    X(GPU_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                 \
    X(GPU_READS_PAGEABLE, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 100)   \
    X(GPU_MULTICAST, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, 132)                                 \
    X(GPU_POINTER_KIND, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                       \
    X(GPU_POINTER_AS_SEEN, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                                 \
    X(GPU_POINTER_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                  \
    X(GPU_POINTER_ACCESS, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, 16)                                   \
    X(GPU_POINTER_DEVICE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                  \
    X(GPU_POINTER_START, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                                \
    X(GPU_POINTER_MAPPING, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, 19)                             \
    X(GPU_POINTER_MAPPING_SIZE, CU_POINTER_ATTRIBUTE_MAPPING_SIZE, 18)                             \
    X(GPU_POINTER_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                                       \
    X(GPU_MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE, 2)                                                  \
    X(GPU_ALLOCATION_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                     \
    X(GPU_HANDLE_DESCRIPTOR, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)                          \
    X(GPU_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                         \
    X(GPU_ACCESS_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3)                                \
    X(GPU_GRANULE_RECOMMENDED, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, 1)                            \
    X(GPU_POOL_JOINS_STREAMS, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 3)                \
    X(GPU_POOL_KEEPS, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                                        \
    X(GPU_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                          \
    X(GPU_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                                               \
    X(GPU_WAIT_EXTERNAL, CU_EVENT_WAIT_EXTERNAL, 1)                                                \
    X(GPU_HOST_PORTABLE, CU_MEMHOSTALLOC_PORTABLE, 1)                                              \
    X(GPU_HOST_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                               \
    X(GPU_REGISTER_MAPPED, CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                        \
    X(GPU_IPC_LAZY_PEER, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                                    \
    X(GPU_LAUNCH_EARLY, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                  \
    X(GPU_LAUNCH_SYNC_DOMAIN, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, 10)                             \
    X(GPU_PARAMETER_BUFFER, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                              \
    X(GPU_PARAMETER_BYTES, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)                                  \
    X(GPU_EAGER_LOADING, CU_MODULE_EAGER_LOADING, 1)                                               \
    X(GPU_SYNC_DOMAIN_REMOTE, CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE, 1)                                 \
    X(GPU_CAPTURING, CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                                           \
    X(GPU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)

#define GPU_ENUMERATE(ours, theirs, value) ours = (value),
enum { GPU_CONSTANTS(GPU_ENUMERATE) };

/* Name, symbol and parameters. Device addresses are pointers here, which is the same ABI. */
#define GPU_FUNCTIONS(X)                                                                           \
    X(Init, "cuInit", (unsigned))                                                                  \
    X(DriverGetVersion, "cuDriverGetVersion", (int *))                                             \
    X(GetErrorString, "cuGetErrorString", (int, const char **))                                    \
    X(DeviceGetCount, "cuDeviceGetCount", (int *))                                                 \
    X(DeviceGetName, "cuDeviceGetName", (char *, int, int))                                        \
    X(DeviceGetUuid, "cuDeviceGetUuid_v2", (void *, int))                                          \
    X(DeviceGetPCIBusId, "cuDeviceGetPCIBusId", (char *, int, int))                                \
    X(DeviceGetAttribute, "cuDeviceGetAttribute", (int *, int, int))                               \
    X(DevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain", (gpu_context_t *, int))                  \
    X(CtxGetCurrent, "cuCtxGetCurrent", (gpu_context_t *))                                         \
    X(CtxSetCurrent, "cuCtxSetCurrent", (gpu_context_t))                                           \
    X(CtxGetDevice, "cuCtxGetDevice", (int *))                                                     \
    X(CtxSynchronize, "cuCtxSynchronize", (void))                                                  \
    X(CtxGetId, "cuCtxGetId", (gpu_context_t, unsigned long long *))                               \
    X(CtxEnablePeerAccess, "cuCtxEnablePeerAccess", (gpu_context_t, unsigned))                     \
    X(ModuleGetLoadingMode, "cuModuleGetLoadingMode", (int *))                                     \
    X(ModuleLoadData, "cuModuleLoadData", (gpu_module_t *, const void *))                          \
    X(ModuleGetFunction, "cuModuleGetFunction", (gpu_function_t *, gpu_module_t, const char *))    \
    X(LaunchKernel, "cuLaunchKernel",                                                              \
      (gpu_function_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,       \
       redop_stream_t, void **, void **))                                                          \
    X(LaunchKernelEx, "cuLaunchKernelEx",                                                          \
      (const gpu_launch_t *, gpu_function_t, void **, void **))                                    \
    X(MemAlloc, "cuMemAlloc_v2", (void *, size_t))                                                 \
    X(MemFree, "cuMemFree_v2", (void *))                                                           \
    X(MemAllocAsync, "cuMemAllocAsync", (void *, size_t, redop_stream_t))                          \
    X(MemFreeAsync, "cuMemFreeAsync", (void *, redop_stream_t))                                    \
    X(MemPoolCreate, "cuMemPoolCreate", (gpu_pool_t *, const gpu_pool_properties_t *))             \
    X(MemPoolSetAttribute, "cuMemPoolSetAttribute", (gpu_pool_t, int, void *))                     \
    X(MemAllocFromPoolAsync, "cuMemAllocFromPoolAsync",                                            \
      (void *, size_t, gpu_pool_t, redop_stream_t))                                                \
    X(MemHostAlloc, "cuMemHostAlloc", (void *, size_t, unsigned))                                  \
    X(MemFreeHost, "cuMemFreeHost", (void *))                                                      \
    X(MemHostRegister, "cuMemHostRegister_v2", (void *, size_t, unsigned))                         \
    X(MemHostUnregister, "cuMemHostUnregister", (void *))                                          \
    X(MemHostGetDevicePointer, "cuMemHostGetDevicePointer_v2", (void *, void *, unsigned))         \
    X(MemcpyAsync, "cuMemcpyAsync", (void *, const void *, size_t, redop_stream_t))                \
    X(MemsetD32Async, "cuMemsetD32Async", (void *, unsigned, size_t, redop_stream_t))              \
    X(MemGetAddressRange, "cuMemGetAddressRange_v2", (void *, size_t *, const void *))             \
    X(MemRetainAllocationHandle, "cuMemRetainAllocationHandle", (unsigned long long *, void *))    \
    X(MemGetAllocationGranularity, "cuMemGetAllocationGranularity",                                \
      (size_t *, const gpu_allocation_t *, int))                                                   \
    X(MemCreate, "cuMemCreate",                                                                    \
      (unsigned long long *, size_t, const gpu_allocation_t *, unsigned long long))                \
    X(MemExportToShareableHandle, "cuMemExportToShareableHandle",                                  \
      (void *, unsigned long long, int, unsigned long long))                                       \
    X(MemImportFromShareableHandle, "cuMemImportFromShareableHandle",                              \
      (unsigned long long *, intptr_t, int))                                                       \
    X(MemAddressReserve, "cuMemAddressReserve",                                                    \
      (void *, size_t, size_t, void *, unsigned long long))                                        \
    X(MemAddressFree, "cuMemAddressFree", (void *, size_t))                                        \
    X(MemMap, "cuMemMap", (void *, size_t, size_t, unsigned long long, unsigned long long))        \
    X(MemUnmap, "cuMemUnmap", (void *, size_t))                                                    \
    X(MemSetAccess, "cuMemSetAccess", (void *, size_t, const gpu_access_t *, size_t))              \
    X(MemRelease, "cuMemRelease", (unsigned long long))                                            \
    X(PointerGetAttribute, "cuPointerGetAttribute", (void *, int, const void *))                   \
    X(PointerGetAttributes, "cuPointerGetAttributes", (unsigned, int *, void **, const void *))    \
    X(IpcGetMemHandle, "cuIpcGetMemHandle", (gpu_ipc_handle_t *, void *))                          \
    X(IpcOpenMemHandle, "cuIpcOpenMemHandle_v2", (void *, gpu_ipc_handle_t, unsigned))             \
    X(IpcCloseMemHandle, "cuIpcCloseMemHandle", (void *))                                          \
    X(StreamCreate, "cuStreamCreate", (redop_stream_t *, unsigned))                                \
    X(StreamDestroy, "cuStreamDestroy_v2", (redop_stream_t))                                       \
    X(StreamQuery, "cuStreamQuery", (redop_stream_t))                                              \
    X(StreamSynchronize, "cuStreamSynchronize", (redop_stream_t))                                  \
    X(StreamGetId, "cuStreamGetId", (redop_stream_t, unsigned long long *))                        \
    X(StreamWaitEvent, "cuStreamWaitEvent", (redop_stream_t, gpu_event_t, unsigned))               \
    X(StreamGetCaptureInfo, "cuStreamGetCaptureInfo_v2",                                           \
      (redop_stream_t, int *, uint64_t *, gpu_graph_t *, const gpu_node_t **, size_t *))           \
    X(ThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode", (int *))               \
    X(EventCreate, "cuEventCreate", (gpu_event_t *, unsigned))                                     \
    X(EventDestroy, "cuEventDestroy_v2", (gpu_event_t))                                            \
    X(EventRecord, "cuEventRecord", (gpu_event_t, redop_stream_t))                                 \
    X(EventQuery, "cuEventQuery", (gpu_event_t))                                                   \
    X(EventSynchronize, "cuEventSynchronize", (gpu_event_t))                                       \
    X(GraphAddEventRecordNode, "cuGraphAddEventRecordNode",                                        \
      (gpu_node_t *, gpu_graph_t, const gpu_node_t *, size_t, gpu_event_t))                        \
    X(GraphRemoveDependencies, "cuGraphRemoveDependencies",                                        \
      (gpu_graph_t, const gpu_node_t *, const gpu_node_t *, size_t))                               \
    X(GraphAddDependencies, "cuGraphAddDependencies",                                              \
      (gpu_graph_t, const gpu_node_t *, const gpu_node_t *, size_t))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define GPU_DECLARE(name, symbol, parameters) int(*name) parameters;
typedef struct {
    GPU_FUNCTIONS(GPU_DECLARE)
} gpu_driver_t;

/* Usable once driver_bind has succeeded. */
extern gpu_driver_t cu FOR_DROPINS(cu);

/* Finds the driver without starting it, which is slow and which a later fork would not survive. */
redop_status_t driver_bind(void);
redop_status_t driver_start(void);

/* Whether the program has itself loaded the driver, and so may hold device pointers. Quick. */
bool driver_in_use(void) FOR_DROPINS(driver_in_use);

redop_status_t driver_failure(int result, const char *call) FOR_DROPINS(driver_failure)
    __attribute__((cold));

static inline redop_status_t driver_status(int result, const char *call) {
    return result == 0 ? REDOP_OK : driver_failure(result, call);
}
#define CU(function, ...) driver_status(cu.function(__VA_ARGS__), "cu" #function)

#endif
