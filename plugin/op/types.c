#include "op/types.h"

#include "base/error.h"
#include "base/util.h"
#include "generated/type_list.h"

#define DESCRIBE(id, name, kind, bits, stored, value, alias)                                       \
    (redop_type_t)(id), REDOP_KIND_##kind, (bits) / 8, #name, alias
#undef bool /* it is a type's name in the list */
#define ROW(TYPE) {REDOP_COLUMN(DESCRIBE, REDOP_ROW_##TYPE), "REDOP_ROW_" #TYPE},
static const type_t types[] = {REDOP_EACH_TYPE(ROW)};

#define CHECK_ID(TYPE)                                                                             \
    _Static_assert(REDOP_##TYPE == REDOP_COLUMN(REDOP_COLUMN_ID, REDOP_ROW_##TYPE), #TYPE);
REDOP_EACH_TYPE(CHECK_ID)

const type_t *type_find(redop_type_t id) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].id == id)
            return &types[i];
    return NULL;
}

const type_t *type_unsigned(size_t size) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].kind == REDOP_KIND_UNSIGNED && types[i].size == size)
            return &types[i];
    return NULL;
}

void type_list(char *list, size_t capacity, unsigned kinds) {
    list[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].kind & kinds)
            list_append(list, capacity, types[i].name);
}

redop_status_t type_require(const type_t **type, redop_type_t id) {
    *type = type_find(id);
    if (*type)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "unknown type %d; use a value of redop_type_t", (int)id);
}

const char *redop_type_name(redop_type_t type) {
    const type_t *found = type_find(type);
    return found ? found->name : NULL;
}

size_t redop_type_size(redop_type_t type) {
    const type_t *found = type_find(type);
    return found ? found->size : 0;
}

redop_status_t redop_type_from_name(redop_type_t *type, const char *name) {
    if (!type || !name)
        return FAIL(REDOP_INVALID, "redop_type_from_name: type or name is NULL");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(name, types[i].name) == 0 || strcmp(name, types[i].alias) == 0) {
            *type = types[i].id;
            return REDOP_OK;
        }
    }
    char known[256];
    type_list(known, sizeof known, ~0U);
    return FAIL(REDOP_INVALID, "unknown type \"%.80s\"; the types are %s", name, known);
}

int redop_type_at(size_t index, redop_type_t *type) {
    if (index < COUNT_OF(types) && type)
        *type = types[index].id;
    return index < COUNT_OF(types);
}
