// Where the suite's buffers lie. host.cpp and device.cpp each supply these functions.
#pragma once

#include <redop/mpi.h>

#include <memory>
#include <vector>

namespace place {

extern const bool on_gpu;

std::shared_ptr<char> allocate(size_t bytes);
// It waits for the stream first, and is done when it returns.
void copy(void *to, const void *from, size_t bytes);
redop_stream_t stream();
// Collective over `members`. NULL if it fails.
std::shared_ptr<redop_comm> connect(MPI_Comm members);

// A copy of some values, which starts `offset` bytes into its allocation.
template <class T>
class Array {
public:
    explicit Array(const std::vector<T> &values, size_t offset = 0)
        : memory_(allocate(offset + values.size() * sizeof(T))),
          data_(reinterpret_cast<T *>(memory_.get() + offset)), count_(values.size()) {
        copy(data_, values.data(), count_ * sizeof(T));
    }
    T *data() const { return data_; }
    std::vector<T> read() const {
        std::vector<T> values(count_);
        copy(values.data(), data_, count_ * sizeof(T));
        return values;
    }

private:
    std::shared_ptr<char> memory_;
    T *data_;
    size_t count_;
};

} // namespace place
