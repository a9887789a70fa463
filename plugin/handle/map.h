/* REDOP_MAP: which op a drop-in runs in place of one of NCCL's or MPI's. */
#ifndef REDOP_HANDLE_MAP_H
#define REDOP_HANDLE_MAP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum { MAP_ENTRIES = 128, MAP_NAME_BYTES = 64 };

typedef struct {
    char from[MAP_NAME_BYTES], to[MAP_NAME_BYTES];
    bool one_type;
    redop_type_t type;
} map_entry_t;

typedef struct {
    map_entry_t entries[MAP_ENTRIES];
    size_t count;
} op_map_t;

/* Through the public API, for code outside libredop.so. */
bool is_registered(const char *name);

/* `text` is "from[:type]=to,...", or NULL. `to` is an op's name, or an op file, which is registered
 * here. A comma inside a path is written twice. */
redop_status_t map_read(op_map_t *map, const char *text) FOR_DROPINS(map_read);

/* Registers the op files that `text` names, for a later map_read, which reports any failure. The
 * rest of the map may name ops that the program has yet to register. */
void map_register_files(const char *text) FOR_DROPINS(map_register_files);

/* Of the op files that `text` names, up to the first that cannot be read. Like the drop-ins, it
 * keeps what it has once read whole, so a later edit or change of folder does not show. */
uint64_t map_files_digest(const char *text) FOR_DROPINS(map_files_digest);

/* NULL if `from` is not replaced for this type. An entry for one type beats one for all; one for
 * all passes over the types that its op does not take. */
const char *map_find(const op_map_t *map, const char *from, redop_type_t type)
    FOR_DROPINS(map_find);

#endif
