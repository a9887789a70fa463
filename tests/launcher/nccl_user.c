/* Makes two communicators and reduces. With arguments, it does so in each library that they name.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "dropin/nccl/real.h"

#ifdef LINKED
#define FIND(name) (name)
#else
#define FIND(name) ((__typeof__(name) *)dlsym(library, #name))
#endif

static void use(void *library) {
    nccl_comm_t comm;
    float value;
    for (int i = 0; i < 2; i++)
        FIND(ncclCommInitRank)(&comm, 1, (nccl_id_t){0}, 0);
    int sum = FIND(ncclAllReduce)(&value, &value, 1, REDOP_F32, NCCL_OP_SUM, comm, NULL);
    int broadcast = FIND(ncclBcast)(&value, 1, REDOP_F32, 0, comm, NULL);
    const char *error = library ? dlerror() : NULL;
    printf("%d %d%s\n", sum, broadcast, error ? error : "");
    if (library && dlsym(library, "ncclAllReduceConfig"))
        puts("this NCCL seems to have a function that it lacks");
    dlerror();
}

int main(int argc, char **argv) {
    if (argc == 1)
        use(NULL);
    for (int i = 1; i < argc; i++)
        use(dlopen(argv[i], RTLD_NOW));
    return 0;
}
