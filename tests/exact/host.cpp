// The suite on host buffers over MPI.
#include "exact/place.h"

namespace place {

const bool on_gpu = false;

std::shared_ptr<char> allocate(size_t bytes) {
    return {new char[bytes], std::default_delete<char[]>()};
}

void copy(void *to, const void *from, size_t bytes) {
    if (bytes)
        memcpy(to, from, bytes);
}

redop_stream_t stream() { return nullptr; }

std::shared_ptr<redop_comm> connect(MPI_Comm members) {
    redop_comm_t comm = nullptr;
    redop_comm_create_mpi(&comm, members);
    return {comm, redop_comm_destroy};
}

} // namespace place
