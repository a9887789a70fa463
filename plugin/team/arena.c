#include "team/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/files.h"
#include "base/util.h"

/* An arena as this process sees it. It stays mapped, so later communicators make no system call. */
typedef struct view {
    part_t whole;
    char *base;
    size_t visitors;
    struct view *next;
} view_t;

typedef struct taken {
    size_t offset, bytes;
    unsigned users;
    struct taken *next;
} taken_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static view_t *views, *own;
static taken_t *taken; /* in the order of their offsets */
static size_t committed_bytes;

static atomic_uint *departures(char *start) { return (atomic_uint *)start; }

static redop_status_t refused(int cause) {
    return FAIL(REDOP_UNSUPPORTED, "shared memory is not to be had: %s", strerror(cause));
}

static redop_status_t add_view(view_t **made, const part_t *whole, int descriptor) {
    view_t *view = malloc(sizeof *view);
    void *base = mmap(NULL, whole->arena_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (view && base != MAP_FAILED) {
        *view = (view_t){*whole, base, 0, views};
        *made = views = view;
        return REDOP_OK;
    }
    if (base != MAP_FAILED)
        munmap(base, whole->arena_bytes);
    free(view);
    return refused(ENOMEM);
}

static redop_status_t create_own(size_t bytes) {
    part_t whole = {.arena_bytes = bytes, .process = getpid()};
    if (getrandom(&whole.token, sizeof whole.token, 0) != sizeof whole.token)
        return refused(errno);
    char name[32];
    snprintf(name, sizeof name, "redop-%016" PRIx64, whole.token);
    const int cause = anonymous_file(&whole.descriptor, name, bytes);
    if (cause)
        return refused(cause);
    redop_status_t status = add_view(&own, &whole, whole.descriptor);
    if (status != REDOP_OK)
        close(whole.descriptor);
    return status;
}

/* The process may be in another PID namespace, and a program may close any descriptor. */
static redop_status_t locate(char path[64], const char *process, const part_t *part) {
    char wanted[32], found[64] = "";
    snprintf(path, 64, "/proc/%s/fd/%" PRId32, process, part->descriptor);
    snprintf(wanted, sizeof wanted, "redop-%016" PRIx64, part->token);
    if (readlink(path, found, sizeof found - 1) < 0)
        return refused(errno);
    return strstr(found, wanted) ? REDOP_OK : refused(ESRCH);
}

static redop_status_t open_view(view_t **made, const part_t *part) {
    char process[16], path[64];
    snprintf(process, sizeof process, "%" PRId32, part->process);
    TRY(locate(path, process, part));
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return refused(errno);
    redop_status_t status = add_view(made, part, descriptor);
    close(descriptor);
    return status;
}

/* A job that spawns others would otherwise keep the memory of all that have ended. */
static void close_views_of_the_dead(void) {
    for (view_t **link = &views, *view; (view = *link);) {
        if (view->visitors || kill(view->whole.process, 0) == 0 || errno != ESRCH) {
            link = &view->next;
            continue;
        }
        *link = view->next;
        munmap(view->base, view->whole.arena_bytes);
        free(view);
    }
}

static void forget(taken_t **link) {
    taken_t *gone = *link;
    *link = gone->next;
    free(gone);
}

static redop_status_t take_first_fit(part_t *part, size_t bytes, size_t limit, unsigned users) {
    if (!own && bytes <= limit)
        TRY(create_own(limit));
    taken_t **link = &taken;
    size_t offset = 0;
    while (own && *link && (*link)->offset - offset < bytes) {
        /* Pairs with arena_leave: no rank reads the part any more. */
        if (atomic_load(departures(own->base + (*link)->offset)) == (*link)->users) {
            forget(link);
            continue;
        }
        offset = (*link)->offset + (*link)->bytes;
        link = &(*link)->next;
    }
    if (!own || offset + bytes > min_size(limit, own->whole.arena_bytes))
        return FAIL(REDOP_UNSUPPORTED, "REDOP_SHARED_MEMORY has no room for %zu KiB more",
                    bytes >> 10);
    taken_t *made = malloc(sizeof *made);
    if (!made)
        return refused(ENOMEM);
    *made = (taken_t){offset, bytes, users, *link};
    *link = made;
    *part = own->whole;
    part->offset = offset;
    part->bytes = bytes;
    atomic_store(departures(own->base + offset), 0);
    return REDOP_OK;
}

redop_status_t arena_take(part_t *part, size_t bytes, size_t limit, int users) {
    pthread_mutex_lock(&lock);
    redop_status_t status = take_first_fit(part, bytes, limit, (unsigned)users);
    pthread_mutex_unlock(&lock);
    return status;
}

static redop_status_t commit_up_to(const part_t *part) {
    char path[64];
    size_t end = part->offset + part->bytes;
    if (end <= committed_bytes)
        return REDOP_OK;
    TRY(locate(path, "self", part));
    int cause =
        posix_fallocate(part->descriptor, (off_t)committed_bytes, (off_t)(end - committed_bytes));
    if (cause)
        return refused(cause);
    committed_bytes = end;
    return REDOP_OK;
}

redop_status_t arena_commit(const part_t *part) {
    pthread_mutex_lock(&lock);
    redop_status_t status = commit_up_to(part);
    pthread_mutex_unlock(&lock);
    return status;
}

void arena_cancel(const part_t *part) {
    if (part->bytes == 0)
        return;
    pthread_mutex_lock(&lock);
    taken_t **link = &taken;
    while (*link && (*link)->offset != part->offset)
        link = &(*link)->next;
    if (*link)
        forget(link);
    pthread_mutex_unlock(&lock);
}

redop_status_t arena_enter(char **start, const part_t *part) {
    redop_status_t status = REDOP_OK;
    pthread_mutex_lock(&lock);
    view_t *view = views;
    while (view && view->whole.token != part->token)
        view = view->next;
    if (!view) {
        close_views_of_the_dead();
        status = open_view(&view, part);
    }
    if (view) {
        view->visitors++;
        *start = view->base + part->offset;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void arena_leave(char *start, bool used) {
    if (used)
        atomic_fetch_add(departures(start), 1);
    pthread_mutex_lock(&lock);
    for (view_t *view = views; view; view = view->next)
        view->visitors -= (uintptr_t)start - (uintptr_t)view->base < view->whole.arena_bytes;
    pthread_mutex_unlock(&lock);
}
