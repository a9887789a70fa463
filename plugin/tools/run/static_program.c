#include "tools/run/static_program.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "dropin/run/signs.h"

static int open_program(const char *path, struct stat *about) {
    const bool can_run = stat(path, about) == 0 && S_ISREG(about->st_mode) && !access(path, X_OK);
    return can_run ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

/* The file that execvp will find. */
static int open_command(const char *command, struct stat *about) {
    if (strchr(command, '/'))
        return open_program(command, about);
    int file = -1;
    for (const char *folder = getenv("PATH"); folder && file < 0;) {
        char path[PATH_MAX];
        const int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", command);
        file = open_program(path, about);
        folder = folder[length] ? folder + length + 1 : NULL;
    }
    return file;
}

static bool is_static(int file) {
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (read(file, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof segment)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        const off_t place = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(file, &segment, sizeof segment, place) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

static bool holds(const void *bytes, size_t size, const char *sign) {
    return memmem(bytes, size, sign, strlen(sign) + 1) != NULL;
}

const char *library_in_static_program(const char *command) {
    struct stat about;
    const int file = open_command(command, &about);
    if (file < 0)
        return NULL;
    const size_t size = (size_t)about.st_size;
    void *bytes = is_static(file) ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    close(file);
    if (bytes == MAP_FAILED)
        return NULL;
    const bool has_mpi = holds(bytes, size, SIGN_OF_OPEN_MPI) || holds(bytes, size, SIGN_OF_MPICH);
    const char *library = has_mpi ? "MPI" : holds(bytes, size, SIGN_OF_NCCL) ? "NCCL" : NULL;
    munmap(bytes, size);
    return library;
}
