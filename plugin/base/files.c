#include "base/files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

bool path_join(char path[PATH_MAX], const char *folder, const char *name) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

static bool read_open_file(blob_t *blob, int descriptor, size_t limit) {
    struct stat about;
    if (fstat(descriptor, &about) != 0)
        return false;
    if (!S_ISREG(about.st_mode) || (size_t)about.st_size > limit) {
        errno = S_ISDIR(about.st_mode) ? EISDIR : S_ISREG(about.st_mode) ? EFBIG : ESPIPE;
        return false;
    }
    char *bytes = malloc((size_t)about.st_size + 1);
    size_t size = 0;
    while (bytes && size < (size_t)about.st_size) {
        ssize_t got = read(descriptor, bytes + size, (size_t)about.st_size - size);
        if (got == 0)
            break;
        if (got > 0) {
            size += (size_t)got;
        } else if (errno != EINTR) {
            free(bytes);
            bytes = NULL;
        }
    }
    if (bytes)
        bytes[size] = '\0';
    *blob = (blob_t){bytes, size};
    return bytes != NULL;
}

bool file_read(blob_t *blob, const char *path, size_t limit) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool done = read_open_file(blob, descriptor, limit);
    int cause = errno;
    close(descriptor);
    errno = cause;
    return done;
}

bool write_all(int descriptor, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t put = write(descriptor, (const char *)bytes + done, size - done);
        if (put < 0 && errno != EINTR)
            return false;
        done += put > 0 ? (size_t)put : 0;
    }
    return true;
}

bool file_write(const char *path, const void *bytes, size_t size) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (descriptor < 0)
        return false;
    bool done = write_all(descriptor, bytes, size);
    return close(descriptor) == 0 && done;
}

int anonymous_file(int *descriptor, const char *name, size_t bytes) {
    struct rlimit file_size; /* To exceed it is a signal. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < bytes)
        return EFBIG;
    const int made = memfd_create(name, MFD_CLOEXEC);
    if (made >= 0 && ftruncate(made, (off_t)bytes) == 0) {
        *descriptor = made;
        return 0;
    }
    const int cause = errno;
    if (made >= 0)
        close(made);
    return cause;
}

void file_stem(char *stem, size_t capacity, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path,
               *dot = strrchr(name, '.');
    snprintf(stem, capacity, "%.*s",
             (int)(dot && dot != name ? dot - name : (ptrdiff_t)strlen(name)), name);
    for (; *stem; stem++)
        if (!isascii(*stem) || (!isalnum(*stem) && *stem != '-'))
            *stem = '_';
}

void make_parents(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0700);
        *slash = '/';
    }
}

bool temporary_folder(char path[PATH_MAX]) {
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(parents); i++)
        if (parents[i] && parents[i][0] == '/' && path_join(path, parents[i], "redop-XXXXXX") &&
            mkdtemp(path))
            return true;
    return false;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *where) {
    (void)about, (void)kind, (void)where;
    remove(path);
    return 0;
}

void remove_tree(const char *folder) { nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }
