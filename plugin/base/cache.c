#include "base/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/library.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/util.h"

enum { MAX_ENTRY_BYTES = 256 << 20, LOCK_WAIT_SECONDS = 30, OLDEST_CUDA = 12 };

static pthread_mutex_t images_lock = PTHREAD_MUTEX_INITIALIZER;
static const redop_plugin_image_t **images;
static size_t image_count;

redop_status_t cache_add_images(const redop_plugin_image_t *added, size_t count) {
    size_t done = 0;
    pthread_mutex_lock(&images_lock);
    for (; done < count; done++) {
        const redop_plugin_image_t **grown =
            array_grow((void *)images, image_count, sizeof(redop_plugin_image_t *));
        if (!grown)
            break;
        images = grown;
        images[image_count++] = &added[done];
    }
    pthread_mutex_unlock(&images_lock);
    return done == count ? REDOP_OK : FAIL_NO_MEMORY();
}

static bool holds(const void *bytes, size_t size, const char *stamp) {
    return !stamp || memmem(bytes, size, stamp, strlen(stamp));
}

static bool read_image(blob_t *payload, const char *key, const char *stamp) {
    const redop_plugin_image_t *found = NULL;
    pthread_mutex_lock(&images_lock);
    for (size_t i = 0; !found && i < image_count; i++)
        if (strcmp(images[i]->key, key) == 0 && holds(images[i]->bytes, images[i]->size, stamp))
            found = images[i];
    pthread_mutex_unlock(&images_lock);
    if (!found || !(payload->bytes = calloc(found->size + 1, 1)))
        return false;
    memcpy(payload->bytes, found->bytes, payload->size = found->size);
    return true;
}

redop_status_t cache_folder(char path[PATH_MAX]) {
    const char *chosen = setting_text("REDOP_CACHE_DIR");
    const char *shared = setting_text("XDG_CACHE_HOME");
    const char *home = setting_text("HOME");
    if (!(chosen   ? path_join(path, chosen, "")
          : shared ? path_join(path, shared, "redop/")
                   : home && path_join(path, home, ".cache/redop/")))
        return FAIL(REDOP_SYSTEM, "there is no cache folder; set REDOP_CACHE_DIR");
    struct stat about;
    if (stat(path, &about) != 0)
        make_parents(path);
    if (stat(path, &about) != 0)
        return FAIL(REDOP_SYSTEM, "cannot make the cache folder %s: %s", path, strerror(errno));
    /* Whoever can write here can run code as this user. */
    if (about.st_uid != geteuid() || (about.st_mode & (S_IWGRP | S_IWOTH)))
        return FAIL(REDOP_SYSTEM, "others can write to the cache folder %s; chmod 700 one you own",
                    path);
    return REDOP_OK;
}

static bool read_entry(blob_t *payload, const char *folder, const char *name) {
    char path[PATH_MAX];
    blob_t entry;
    if (!path_join(path, folder, name) || !file_read(&entry, path, MAX_ENTRY_BYTES))
        return false;
    if (entry.size > CACHE_TRAILER_BYTES) {
        entry.size -= CACHE_TRAILER_BYTES;
        hash_t hash = hash_bytes(HASH_START, entry.bytes, entry.size);
        if (memcmp(&hash, entry.bytes + entry.size, sizeof hash) == 0) {
            entry.bytes[entry.size] = '\0';
            *payload = entry;
            return true;
        }
    }
    log_line("ignoring the damaged cache entry %s", path);
    free(entry.bytes);
    return false;
}

static bool read_any_compilers(blob_t *payload, const char *folder, const char *key,
                               const char *stamp) {
    DIR *listing = opendir(folder);
    bool found = false;
    for (struct dirent *entry; listing && !found && (entry = readdir(listing));)
        if (strncmp(entry->d_name, key, CACHE_KEY_LENGTH) == 0 &&
            read_entry(payload, folder, entry->d_name) &&
            !(found = holds(payload->bytes, payload->size, stamp)))
            free(payload->bytes);
    if (listing)
        closedir(listing);
    return found;
}

static atomic_int driver_major;

void cache_note_driver(int version) { driver_major = version / 1000; }

/* A driver cannot run code from a later major version of CUDA. */
static bool read_shipped(blob_t *payload, const char *key, const char *stamp) {
    for (int major = driver_major; major >= OLDEST_CUDA; major--) {
        char name[32], folder[PATH_MAX];
        snprintf(name, sizeof name, "redop-kernels/cuda%d", major);
        if (path_join(folder, library_folder(), name) &&
            read_any_compilers(payload, folder, key, stamp))
            return true;
    }
    return false;
}

static bool read_precompiled(blob_t *payload, const char *key, const char *stamp) {
    const char *folder = setting_text("REDOP_PRECOMPILED_DIR");
    return read_image(payload, key, stamp) ||
           (folder && read_any_compilers(payload, folder, key, stamp)) ||
           read_shipped(payload, key, stamp);
}

/* By rename, so that a racing reader sees all of an entry or none. */
static void publish(const blob_t *payload, const char *folder, const char *name) {
    char draft[PATH_MAX], path[PATH_MAX];
    if (!path_join(draft, folder, ".draft-XXXXXX") || !path_join(path, folder, name))
        return;
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return;
    hash_t hash = hash_bytes(HASH_START, payload->bytes, payload->size);
    bool written = write_all(descriptor, payload->bytes, payload->size) &&
                   write_all(descriptor, &hash, sizeof hash);
    if (close(descriptor) != 0 || !written || rename(draft, path) != 0)
        unlink(draft);
}

/* Only saves racing ranks from compiling the same thing, so any trouble just means going ahead. */
static int take_turn(const char *path) {
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    double deadline = seconds_now() + LOCK_WAIT_SECONDS;
    while (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           seconds_now() < deadline)
        sleep_microseconds(2000);
    return descriptor;
}

static redop_status_t build_into(blob_t *payload, const cache_request_t *request,
                                 const char *folder, const char *name) {
    char lock_name[NAME_MAX], lock_path[PATH_MAX];
    snprintf(lock_name, sizeof lock_name, ".lock-%s", name);
    int lock = path_join(lock_path, folder, lock_name) ? take_turn(lock_path) : -1;
    redop_status_t status = REDOP_OK;
    if (!read_entry(payload, folder, name)) {
        status = request->build(request->context, payload);
        if (status == REDOP_OK)
            publish(payload, folder, name);
    }
    if (lock >= 0) {
        unlink(lock_path);
        close(lock);
    }
    return status;
}

static redop_status_t read_or_build(blob_t *payload, const cache_request_t *request,
                                    const char *key, const char *stamp) {
    char name[64], folder[PATH_MAX];
    bool has_folder = cache_folder(folder) == REDOP_OK;
    if (!has_folder)
        log_line("working without a cache: %s", redop_last_error());
    hash_t compiler;
    redop_status_t status = request->identify(request->context, &compiler);
    if (status != REDOP_OK)
        return has_folder && read_any_compilers(payload, folder, key, stamp) ? REDOP_OK : status;
    if (!has_folder)
        return request->build(request->context, payload);
    snprintf(name, sizeof name, "%s-%016" PRIx64, key, hash_to_64(compiler));
    return read_entry(payload, folder, name) ? REDOP_OK
                                             : build_into(payload, request, folder, name);
}

redop_status_t cache_get_stamped(blob_t *payload, const cache_request_t *request, const char *stamp,
                                 bool older_will_do) {
    char key[CACHE_KEY_LENGTH + 1];
    snprintf(key, sizeof key, "%016" PRIx64 "%016" PRIx64, (uint64_t)(request->key >> 64),
             (uint64_t)request->key);
    if (read_precompiled(payload, key, stamp))
        return REDOP_OK;
    redop_status_t status = read_or_build(payload, request, key, stamp);
    if (status == REDOP_OK || !older_will_do || !read_precompiled(payload, key, NULL))
        return status;
    log_line("using code that another release compiled, since: %s", redop_last_error());
    return REDOP_OK;
}

redop_status_t cache_get(blob_t *payload, const cache_request_t *request) {
    return cache_get_stamped(payload, request, NULL, false);
}
