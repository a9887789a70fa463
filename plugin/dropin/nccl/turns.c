#include "dropin/nccl/turns.h"

#include <pthread.h>

#include "base/util.h"

#define PATIENCE_SECONDS 3.0

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static turn_t *turns;

void turn_join(turn_t *turn) {
    pthread_mutex_lock(&lock);
    turn->next = turns;
    turns = turn;
    pthread_mutex_unlock(&lock);
}

void turn_leave(turn_t *turn) {
    pthread_mutex_lock(&lock);
    turn_t **link = &turns;
    while (*link && *link != turn)
        link = &(*link)->next;
    if (*link)
        *link = turn->next;
    pthread_mutex_unlock(&lock);
}

static bool is_first(const turn_t *turn) {
    pthread_mutex_lock(&lock);
    const turn_t *other = turns;
    while (other && other->key >= turn->key)
        other = other->next;
    pthread_mutex_unlock(&lock);
    return !other;
}

void turn_await(const turn_t *turn) {
    const double deadline = seconds_now() + PATIENCE_SECONDS;
    while (!is_first(turn) && seconds_now() < deadline)
        sleep_microseconds(200);
}
