/* Takes steps such as real=PATH, serial:global=PATH and start, then sums in every library. It looks
 * nothing up before a step needs it, since a look-up gives the shim a turn. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *real, *serial;

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "wrong: %s\n", what);
        exit(1);
    }
}

static int call(void *library, const char *name) { return ((int (*)(void))dlsym(library, name))(); }

static void check(void *library, int ranks) {
    static const char *const ways[] = {"by_call",    "by_jump", "as_fortran",
                                       "by_pointer", "by_copy", "by_jump_to_copy"};
    require(call(library, "ranks") == ranks, "ranks");
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        int (*sum)(float *, float *) = (int (*)(float *, float *))dlsym(library, ways[i]);
        float one = 1, total = 0;
        require(!sum || (sum(&one, &total) == 0 && total == (float)ranks), ways[i]);
    }
}

static void *open_library(const char *step) {
    const int mode = strstr(step, ":lazy=") ? RTLD_LAZY : RTLD_NOW;
    void *library =
        dlopen(strchr(step, '=') + 1, mode | (strstr(step, ":global=") ? RTLD_GLOBAL : 0));
    require(library != NULL, step);
    return library;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (strcmp(step, "start") == 0)
            require(call(real, "start") == 0, step);
        else if (strcmp(step, "check") == 0)
            check(serial, 1);
        else if (strcmp(step, "find") == 0)
            require(dlsym(real, "MPI_Allreduce") != NULL, step);
        else if (strncmp(step, "real", strlen("real")) == 0)
            real = open_library(step);
        else
            serial = open_library(step);
    }
    check(serial, 1);
    check(real, 2);
    return call(real, "stop");
}
