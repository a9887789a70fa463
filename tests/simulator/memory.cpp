// The simulated GPU's allocations, and the host memory that it can reach.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>
#include <set>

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

HostLink host_link;

namespace {

struct HeldStore {
    uint64_t until;
    void *to;
    std::array<char, 16> bytes;
};

std::set<char *> pinned;
std::deque<HeldStore> held;

} // namespace

bool pin(char *start, size_t bytes) {
    const std::lock_guard guard(lock);
    if (pinned.size() >= host_link.most_pinned)
        return false;
    pinned.insert(start);
    allocations[start] = bytes;
    return true;
}

void unpin(char *start) {
    const std::lock_guard guard(lock);
    held.clear();
    pinned.erase(start);
    allocations.erase(start);
}

bool link_holds(void *to, const void *bytes) {
    static size_t stores;
    if (!host_link.holds_every || !pinned.count(find(to).first) || ++stores % host_link.holds_every)
        return false;
    held.push_back({nanoseconds() + host_link.holds_for_ns, to, {}});
    memcpy(held.back().bytes.data(), bytes, held.back().bytes.size());
    return true;
}

void deliver_held_stores() {
    for (; !held.empty() && held.front().until <= nanoseconds(); held.pop_front())
        memcpy(held.front().to, held.front().bytes.data(), held.front().bytes.size());
}

} // namespace simulator
