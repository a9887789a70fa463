#include "tools/bench/machine.h"

#include <dlfcn.h>
#include <redop/mpi.h>

#include "base/library.h"
#include "base/settings.h"
#include "base/util.h"
#include "cpu/isa.h"
#include "cuda/device.h"

machine_t machine;

static struct {
    int (*BeginCapture)(redop_stream_t, int);
    int (*EndCapture)(redop_stream_t, gpu_graph_t *);
    int (*Instantiate)(void **, gpu_graph_t, unsigned long long);
    int (*Launch)(void *, redop_stream_t);
    int (*DestroyExecutable)(void *);
    int (*Destroy)(gpu_graph_t);
} graphs;

void must(redop_status_t status) {
    if (status == REDOP_OK)
        return;
    fprintf(stderr, "redop-bench: rank %d: %s\n", machine.rank, redop_last_error());
    MPI_Abort(MPI_COMM_WORLD, 2);
    exit(2);
}

void *must_allocate(size_t bytes) {
    void *memory = aligned_alloc(4096, round_up(bytes + 1, 4096));
    must(memory ? REDOP_OK
                : FAIL(REDOP_SYSTEM, "cannot allocate %zu bytes; lower --maxbytes", bytes));
    return memory;
}

static redop_status_t bind_graphs(void) {
    const symbol_t symbols[] = {{"cuStreamBeginCapture_v2", (void *)&graphs.BeginCapture, false},
                                {"cuStreamEndCapture", (void *)&graphs.EndCapture, false},
                                {"cuGraphInstantiateWithFlags", (void *)&graphs.Instantiate, false},
                                {"cuGraphLaunch", (void *)&graphs.Launch, false},
                                {"cuGraphExecDestroy", (void *)&graphs.DestroyExecutable, false},
                                {"cuGraphDestroy", (void *)&graphs.Destroy, false}};
    return library_bind(dlopen("libcuda.so.1", RTLD_NOW), "the driver", symbols, COUNT_OF(symbols));
}

static const char *setting_or_default(const char *name) {
    return setting_text(name) ? setting_text(name) : "default";
}

static redop_status_t start_gpu(const options_t *options, int gpus) {
    MPI_Comm node;
    int local_rank, local_ranks;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_size(node, &local_ranks);
    MPI_Comm_free(&node);

    device_t device;
    must(device_open(&device, local_rank % gpus));
    must(CU(CtxSetCurrent, device.context));
    must(CU(StreamCreate, &machine.stream, GPU_STREAM_NON_BLOCKING));
    must(bind_graphs());
    must(CU(DeviceGetName, machine.description, 128, device.ordinal));
    if (options->fold_sources)
        return REDOP_OK;

    redop_status_t status = redop_nccl_comm_from_mpi(&machine.nccl, MPI_COMM_WORLD, device.ordinal);
    if (status != REDOP_OK && local_ranks > gpus)
        return FAIL(status,
                    "%s\n%d ranks are sharing %d GPU(s), which NCCL allows only when told to: use "
                    "scripts/run, fewer ranks, or --cpu",
                    redop_last_error(), local_ranks, gpus);
    TRY(status);
    TRY(nccl_bind());
    size_t used = strlen(machine.description);
    snprintf(machine.description + used, sizeof machine.description - used,
             "%s, NCCL %d.%d.%d, NCCL_MAX_CTAS %.9s, REDOP_MAX_CTAS %.9s",
             local_ranks > gpus ? " (shared by the ranks, as is every link)" : "",
             nccl.version / 10000, nccl.version / 100 % 100, nccl.version % 100,
             setting_or_default("NCCL_MAX_CTAS"), setting_or_default("REDOP_MAX_CTAS"));
    return redop_comm_create_nccl(&machine.comm, machine.nccl);
}

static redop_status_t start_cpu(const options_t *options) {
    if (options->graph_launches || options->registered)
        return FAIL(REDOP_INVALID, "-G and -R need a GPU");
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    settings_t settings;
    TRY(settings_read(&settings));
    MPI_Get_library_version(library, &length);
    snprintf(machine.description, sizeof machine.description, "CPU (%s), %.*s",
             isa_name((int)min_size(settings.cpu_isa, (size_t)isa_widest())),
             (int)min_size(strcspn(library, ",\n"), 100), library);
    return redop_comm_create_mpi(&machine.comm, MPI_COMM_WORLD);
}

redop_status_t machine_start(const options_t *options) {
    int gpus = 0;
    if (!options->on_cpu && driver_start() == REDOP_OK)
        cu.DeviceGetCount(&gpus);
    machine.on_gpu = machine_sum(gpus == 0) == 0;
    return machine.on_gpu && gpus ? start_gpu(options, gpus) : start_cpu(options);
}

void machine_stop(void) {
    redop_comm_destroy(machine.comm);
    if (machine.nccl)
        nccl.CommDestroy(machine.nccl);
}

buffer_t buffer_make(size_t bytes, bool registered) {
    buffer_t buffer = {.registered = registered && machine.nccl};
    bytes = round_up(bytes + 1, 4096);
    if (!machine.on_gpu) {
        buffer.bytes = must_allocate(bytes);
    } else if (!buffer.registered) {
        must(CU(MemAlloc, &buffer.bytes, bytes));
    } else {
        must(NCCL(MemAlloc, &buffer.bytes, bytes));
        must(NCCL(CommWindowRegister, machine.nccl, buffer.bytes, bytes, &buffer.window,
                  NCCL_SYMMETRIC));
        must(redop_comm_register(machine.comm, buffer.bytes, bytes));
    }
    return buffer;
}

void buffer_free(buffer_t buffer) {
    if (!machine.on_gpu) {
        free(buffer.bytes);
    } else if (!buffer.registered) {
        must(CU(MemFree, buffer.bytes));
    } else {
        must(redop_comm_deregister(machine.comm, buffer.bytes));
        must(NCCL(CommWindowDeregister, machine.nccl, buffer.window));
        MPI_Barrier(MPI_COMM_WORLD);
        must(NCCL(MemFree, buffer.bytes));
    }
}

void machine_wait(void) {
    if (machine.on_gpu)
        must(CU(StreamSynchronize, machine.stream));
    if (machine.comm)
        must(redop_comm_status(machine.comm));
}

void machine_start_copy(void *to, const void *from, size_t bytes) {
    if (machine.on_gpu)
        must(CU(MemcpyAsync, to, from, bytes, machine.stream));
    else
        memcpy(to, from, bytes);
}

void machine_copy(void *to, const void *from, size_t bytes) {
    machine_start_copy(to, from, bytes);
    machine_wait();
}

void machine_fill(char *to, size_t bytes, const char *pattern, size_t period) {
    machine_start_copy(to, pattern, min_size(bytes, period));
    for (size_t done = period; done < bytes; done *= 2)
        machine_start_copy(to + done, to, min_size(done, bytes - done));
    machine_wait();
}

static void call_many(const contender_t *contender, uint64_t calls) {
    for (uint64_t turn = 0; turn < calls; turn++)
        contender->call(contender->context, turn);
}

static double time_graph(const contender_t *contender, const options_t *options) {
    const int thread_local_capture = 1;
    gpu_graph_t graph;
    void *executable;
    must(driver_status(graphs.BeginCapture(machine.stream, thread_local_capture), "capture"));
    call_many(contender, options->iterations);
    must(driver_status(graphs.EndCapture(machine.stream, &graph), "capture"));
    must(driver_status(graphs.Instantiate(&executable, graph, 0), "cuGraphInstantiate"));
    double start = 0;
    for (uint64_t launch = 0; launch <= options->graph_launches; launch++) {
        must(driver_status(graphs.Launch(executable, machine.stream), "cuGraphLaunch"));
        if (launch == 0) { /* which uploads the graph */
            machine_wait();
            MPI_Barrier(MPI_COMM_WORLD);
            start = seconds_now();
        }
    }
    machine_wait();
    double seconds = seconds_now() - start;
    graphs.DestroyExecutable(executable);
    graphs.Destroy(graph);
    return seconds / (double)options->graph_launches;
}

static double time_batch(const contender_t *contender, const options_t *options) {
    call_many(contender, options->warmups);
    machine_wait();
    if (options->graph_launches)
        return time_graph(contender, options);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = seconds_now();
    call_many(contender, options->iterations);
    machine_wait();
    return seconds_now() - start;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void machine_time(contender_t *contenders, size_t count, const options_t *options) {
    double(*seconds)[MAX_BATCHES] = must_allocate(count * sizeof *seconds);
    for (uint64_t batch = 0; batch < options->batches; batch++)
        for (size_t c = 0; c < count; c++)
            seconds[c][batch] = machine_max(time_batch(&contenders[c], options));
    for (size_t c = 0; c < count; c++) {
        qsort(seconds[c], options->batches, sizeof(double), ascending);
        contenders[c].microseconds =
            1e6 * seconds[c][options->batches / 2] / (double)options->iterations;
    }
    free(seconds);
}

/* PMPI, here and in rival.c, so that a preloaded drop-in is neither measured nor counted. */
uint64_t machine_sum(uint64_t value) {
    PMPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

double machine_max(double value) {
    PMPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}
