#include "team/sockets.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/util.h"

typedef struct {
    uint64_t secret, rank;
    verdict_t verdict;
} datagram_t;

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} control_t;

static struct sockaddr_un address_of(uint64_t name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "redop-%016" PRIx64, name);
    return address;
}

redop_status_t sockets_open(sockets_t *sockets, uint64_t name) {
    struct sockaddr_un address = address_of(name);
    sockets->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    sockets->is_open = sockets->socket >= 0;
    if (sockets->is_open && !bind(sockets->socket, (struct sockaddr *)&address, sizeof address))
        return REDOP_OK;
    set_error("cannot open a Unix socket: %s", strerror(errno));
    sockets_close(sockets);
    return REDOP_SYSTEM;
}

static void close_if_open(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

void sockets_close(sockets_t *sockets) {
    for (int i = 0; i < 2 * MAX_PEERS; i++)
        if (sockets->inbox[i % 2][i / 2].verdict.number)
            close_if_open(sockets->inbox[i % 2][i / 2].descriptor);
    if (sockets->is_open)
        close(sockets->socket);
    *sockets = (sockets_t){0};
}

static bool send_to(const sockets_t *sockets, int peer, const verdict_t *verdict, int descriptor) {
    struct sockaddr_un address = address_of(sockets->names[peer]);
    datagram_t datagram = {sockets->secret, (uint64_t)sockets->rank, *verdict};
    control_t control = {.bytes = {0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = sizeof address,
                             .msg_iov = &(struct iovec){&datagram, sizeof datagram},
                             .msg_iovlen = 1,
                             .msg_control = descriptor >= 0 ? &control : NULL,
                             .msg_controllen = descriptor >= 0 ? sizeof control : 0};
    return sendmsg(sockets->socket, &message, MSG_NOSIGNAL) >= 0;
}

static bool receive_one(sockets_t *sockets) {
    datagram_t got;
    control_t control;
    struct msghdr message = {.msg_iov = &(struct iovec){&got, sizeof got},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(sockets->socket, &message, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return false;
    int descriptor = -1;
    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_len == CMSG_LEN(sizeof descriptor))
        memcpy(&descriptor, CMSG_DATA(&control.header), sizeof descriptor);
    if (size != sizeof got || got.secret != sockets->secret || got.rank >= MAX_PEERS) {
        close_if_open(descriptor);
        return true;
    }
    sockets->inbox[got.verdict.number % 2][got.rank].verdict = got.verdict;
    sockets->inbox[got.verdict.number % 2][got.rank].descriptor = descriptor;
    return true;
}

/* A peer's queue may be full, so this rank keeps emptying its own while it sends. */
static redop_status_t swap(sockets_t *sockets, const verdict_t *own, int descriptor,
                           sockets_wait_t wait) {
    const int ranks = sockets->ranks;
    for (int sent = 1, heard = 1;;) {
        while (sent < ranks && send_to(sockets, (sockets->rank + sent) % ranks, own, descriptor))
            sent++;
        if (sent < ranks && errno != EAGAIN && errno != EINTR)
            return FAIL(REDOP_UNSUPPORTED,
                        "rank %d cannot reach the Unix socket of rank %d, which has ended or is in "
                        "another network namespace (%s)",
                        sockets->rank, (sockets->rank + sent) % ranks, strerror(errno));
        while (receive_one(sockets)) {
        }
        while (heard < ranks &&
               sockets->inbox[own->number % 2][(sockets->rank + heard) % ranks].verdict.number)
            heard++;
        if (sent == ranks && heard == ranks)
            return REDOP_OK;
        if (seconds_now() > wait.deadline ||
            (wait.cancelled && __atomic_load_n(wait.cancelled, __ATOMIC_SEQ_CST)))
            return FAIL(REDOP_TIMED_OUT, "rank %d did not join in set-up within the timeout",
                        (sockets->rank + (heard < ranks ? heard : sent)) % ranks);
        poll(&(struct pollfd){sockets->socket, POLLIN, 0}, 1, sent < ranks ? 1 : 10);
    }
}

redop_status_t sockets_exchange(sockets_t *sockets, verdict_t *verdicts, int *descriptors,
                                sockets_wait_t wait) {
    const verdict_t *own = &verdicts[sockets->rank];
    if (sockets->has_failed)
        return FAIL(REDOP_TIMED_OUT, "an earlier set-up call did not reach all ranks");
    sockets->has_failed = true;
    TRY(swap(sockets, own, descriptors ? descriptors[sockets->rank] : -1, wait));
    sockets->has_failed = false;
    for (int r = 0; r < sockets->ranks; r++) {
        if (r == sockets->rank)
            continue;
        verdicts[r] = sockets->inbox[own->number % 2][r].verdict;
        sockets->inbox[own->number % 2][r].verdict.number = 0;
        if (descriptors)
            descriptors[r] = sockets->inbox[own->number % 2][r].descriptor;
        else
            close_if_open(sockets->inbox[own->number % 2][r].descriptor);
    }
    return REDOP_OK;
}
