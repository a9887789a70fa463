/* Apart from error.c, which the tools copy, so that a thread has only one message. That is on
 * the heap, because thread-local storage comes out of the stack of every thread in the process. */
#include <pthread.h>
#include <redop/interpose.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static pthread_key_t key;
static _Thread_local char *room;
static _Thread_local const char *last_error = "";

static void free_room(void *allocated) {
    free(allocated);
    room = NULL;
    last_error = "";
}

static void make_key(void) { pthread_key_create(&key, free_room); }

const char *redop_last_error(void) { return last_error; }

void redop_set_error(const char *text) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    if (!room && (room = malloc(ERROR_TEXT_BYTES)))
        pthread_setspecific(key, room);
    last_error = room ? room : "out of host memory";
    if (!room)
        return;
    size_t length = text ? strnlen(text, ERROR_TEXT_BYTES - 1) : 0;
    if (length)
        memmove(room, text, length);
    room[length] = '\0';
}
