#include "nccl_dropin/spy.h"

#include <dlfcn.h>
#include <redop/interpose.h>

#include <map>
#include <mutex>

namespace {

std::mutex lock;
std::map<ncclComm *, redop_comm_t> set_up;

} // namespace

redop_comm_t spy::behind(ncclComm *comm) {
    std::lock_guard guard(lock);
    return set_up[comm];
}

std::string spy::path(ncclComm *comm) {
    return behind(comm) ? redop_comm_last_path(behind(comm)) : "unserved";
}

// The drop-in's call lands here first.
redop_status_t redop_comm_create_nccl_from(redop_comm_t *comm, ncclComm *nccl,
                                           const redop_comm_options_t *options) {
    auto *next = reinterpret_cast<decltype(&redop_comm_create_nccl_from)>(
        dlsym(RTLD_NEXT, "redop_comm_create_nccl_from"));
    redop_status_t status = next(comm, nccl, options);
    std::lock_guard guard(lock);
    set_up[nccl] = status == REDOP_OK ? *comm : nullptr; // The address may have been another's.
    return status;
}
