/* Prints which names it can see, in each way that programs ask. Its arguments are libraries to open
 * first, globally if they start with a plus. One that has this file's `report` reports too. */
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(void) __attribute__((weak));
int ncclCommInitRank(void) __attribute__((weak));

static void ask(void *handle, const char *name) {
    dlerror();
    const int found = dlsym(handle, name) != NULL;
    printf(" %d%d", found, dlerror() != NULL);
}

void report(void) {
    const char *const names[] = {"MPI_Init", "ncclCommInitRank", "ncclAllReduceConfig"};
    printf("weak %d %d\n", MPI_Init != NULL, ncclCommInitRank != NULL);
    for (int i = 0; i < 3; i++) {
        printf("%s", names[i]);
        ask(RTLD_DEFAULT, names[i]);
        ask(RTLD_NEXT, names[i]);
        ask(dlopen(NULL, RTLD_NOW), names[i]);
        puts("");
    }
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const int is_global = argv[i][0] == '+';
        void *library = dlopen(argv[i] + is_global, RTLD_NOW | (is_global ? RTLD_GLOBAL : 0));
        if (!library)
            return 1;
        void (*its_report)(void) = dlsym(library, "report");
        if (its_report)
            its_report();
    }
    report();
    return 0;
}
