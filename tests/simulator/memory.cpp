// The simulated GPU's allocations.
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "simulator/device.h"

namespace simulator {

static std::map<char *, size_t, std::greater<>> allocations;

static size_t page() { return static_cast<size_t>(getpagesize()); }
static size_t whole_pages(size_t bytes) { return (bytes + page() - 1) / page() * page(); }

char *allocate(size_t bytes) {
    void *range = mmap(nullptr, whole_pages(bytes) + 2 * page(), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *start = static_cast<char *>(range) + page();
    if (range == MAP_FAILED || mprotect(start, whole_pages(bytes), PROT_READ | PROT_WRITE) != 0)
        fault("no memory");
    const std::lock_guard guard(lock);
    allocations[start] = bytes;
    return start;
}

void release(char *start) {
    const std::lock_guard guard(lock);
    munmap(start - page(), whole_pages(allocations.at(start)) + 2 * page());
    allocations.erase(start);
}

static std::pair<char *, size_t> find(const void *address) {
    const auto at = allocations.lower_bound(static_cast<char *>(const_cast<void *>(address)));
    if (at == allocations.end() || address >= at->first + at->second)
        return {};
    return *at;
}

std::pair<char *, size_t> allocation_of(const void *address) {
    const std::lock_guard guard(lock);
    return find(address);
}

void check_access(const void *address, size_t bytes) {
    const auto [start, size] = find(address);
    if (reinterpret_cast<uintptr_t>(address) % bytes)
        fault("a misaligned access of " + std::to_string(bytes) + " bytes");
    if (!start || static_cast<const char *>(address) + bytes > start + size)
        fault("an access of " + std::to_string(bytes) + " bytes outside any allocation");
}

} // namespace simulator
