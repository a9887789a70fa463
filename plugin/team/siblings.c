#include "team/siblings.h"

#include <pthread.h>

#include "base/util.h"

struct siblings {
    uint64_t token;
    size_t remaining, left_count;
    bool in_graphs;
    siblings_t *next;
    nccl_comm_t left[]; /* at most one each */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static siblings_t *families;

siblings_t *siblings_join(uint64_t token, int count) {
    pthread_mutex_lock(&lock);
    siblings_t *family = families;
    while (family && family->token != token)
        family = family->next;
    if (!family && (family = calloc(1, sizeof *family + (size_t)count * sizeof(void *)))) {
        family->token = token;
        family->remaining = (size_t)count;
        family->next = families;
        families = family;
    }
    pthread_mutex_unlock(&lock);
    return family;
}

void siblings_leave(siblings_t *siblings, nccl_comm_t own, bool in_graphs) {
    if (!siblings)
        return;
    pthread_mutex_lock(&lock);
    if (own)
        siblings->left[siblings->left_count++] = own;
    siblings->in_graphs |= in_graphs;
    bool last = --siblings->remaining == 0;
    siblings_t **link = &families;
    while (*link != siblings)
        link = &(*link)->next;
    if (last)
        *link = siblings->next;
    pthread_mutex_unlock(&lock);
    if (!last)
        return;
    nccl_destroy_all(siblings->left, siblings->left_count, siblings->in_graphs);
    free(siblings);
}
