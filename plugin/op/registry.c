#include "op/registry.h"

#include <ctype.h>

#include "base/error.h"
#include "base/util.h"
#include "generated/form_list.h"

enum {
    SIGNED = REDOP_KIND_SIGNED,
    UNSIGNED = REDOP_KIND_UNSIGNED,
    NARROW = REDOP_KIND_NARROW,
    WIDE = REDOP_KIND_WIDE,
    BOOLEAN = REDOP_KIND_BOOLEAN,
    COMPLEX = REDOP_KIND_COMPLEX,
};

#define BUILTIN(op, kinds_taken, kinds_compiled, op_traits, ...)                                   \
    {.name = #op,                                                                                  \
     .summary = __VA_ARGS__,                                                                       \
     .source = "#include <redop/ops/" #op ".h>\n",                                                 \
     .takes = (kinds_taken),                                                                       \
     .compiled = (kinds_compiled),                                                                 \
     .traits = (op_traits) | OP_BUILT_IN,                                                          \
     .signature = __LINE__},
static definition_t builtins[] = {
#include "op/builtins.def"
};

#define DECLARE_FORM(op, TYPE) extern const redop_host_form_t redop_form_##op##_##TYPE;
REDOP_EACH_FORM(DECLARE_FORM)

#define LIST_FORM(op, TYPE) {#op, REDOP_##TYPE, &redop_form_##op##_##TYPE},
static const struct {
    const char *op;
    redop_type_t type;
    const redop_host_form_t *form;
} forms[] = {REDOP_EACH_FORM(LIST_FORM)};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static definition_t **added;
static size_t added_count;

static definition_t *definition_at(size_t index) {
    if (index < COUNT_OF(builtins))
        return &builtins[index];
    index -= COUNT_OF(builtins);
    return index < added_count ? added[index] : NULL;
}

static definition_t *named(const char *name) {
    definition_t *definition;
    for (size_t i = 0; (definition = definition_at(i)); i++)
        if (strcmp(definition->name, name) == 0)
            break;
    return definition;
}

bool registry_has(const char *name) {
    pthread_mutex_lock(&lock);
    bool found = named(name) != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

redop_status_t registry_find(definition_t **definition, const char *name) {
    char known[1024] = "";
    pthread_mutex_lock(&lock);
    *definition = named(name);
    for (size_t i = 0; !*definition && definition_at(i); i++)
        list_append(known, sizeof known, definition_at(i)->name);
    pthread_mutex_unlock(&lock);
    if (*definition)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "unknown op \"%.80s\"; the ops are %s", name, known);
}

redop_status_t registry_check_name(const char *name) {
    size_t length = name ? strlen(name) : 0;
    bool plain = length > 0 && length <= MAX_OP_NAME;
    for (size_t i = 0; plain && i < length; i++)
        plain = isascii(name[i]) && (isalnum(name[i]) || name[i] == '_' || name[i] == '-');
    if (plain)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "\"%.80s\" cannot name an op: use 1 to %d letters, digits, _ or -",
                name ? name : "(null)", MAX_OP_NAME);
}

static redop_status_t add_locked(const definition_t *given) {
    const char *name = given->name;
    if (named(name))
        return FAIL(REDOP_INVALID, "an op called \"%s\" is already registered; choose another name",
                    name);
    definition_t **grown = array_grow(added, added_count, sizeof(definition_t *));
    if (!grown)
        return FAIL_NO_MEMORY();
    added = grown;
    definition_t *definition = malloc(sizeof *definition + MAX_OP_NAME + 1);
    if (!definition)
        return FAIL_NO_MEMORY();
    *definition = (definition_t){.name = memcpy(definition + 1, name, strlen(name) + 1),
                                 .summary = "registered by this program",
                                 .source = given->source,
                                 .text = given->text,
                                 .refusal = given->refusal,
                                 .takes = ~0U,
                                 .compiled = ~0U,
                                 .signature = given->signature};
    added[added_count++] = definition;
    return REDOP_OK;
}

redop_status_t registry_add(const definition_t *given) {
    TRY(registry_check_name(given->name));
    pthread_mutex_lock(&lock);
    redop_status_t status = add_locked(given);
    pthread_mutex_unlock(&lock);
    return status;
}

int redop_op_at(size_t index, const char **name, const char **summary) {
    pthread_mutex_lock(&lock);
    const definition_t *definition = definition_at(index);
    pthread_mutex_unlock(&lock);
    if (definition && name)
        *name = definition->name;
    if (definition && summary)
        *summary = definition->summary;
    return definition != NULL;
}

variant_t *registry_find_variant(definition_t *definition, const type_t *type, bool f32_output) {
    variant_t *variant = atomic_load(&definition->variants);
    while (variant && (variant->type != type || variant->f32_output != f32_output))
        variant = variant->next;
    return variant;
}

redop_status_t registry_add_variant(variant_t **variant, const variant_t *described) {
    definition_t *definition = described->definition;
    pthread_mutex_lock(&lock);
    *variant = registry_find_variant(definition, described->type, described->f32_output);
    if (!*variant && (*variant = malloc(sizeof **variant))) {
        memcpy(*variant, described, sizeof **variant);
        (*variant)->next = atomic_load(&definition->variants);
        atomic_store(&definition->variants, *variant);
    }
    pthread_mutex_unlock(&lock);
    return *variant ? REDOP_OK : FAIL_NO_MEMORY();
}

const redop_host_form_t *registry_builtin_form(const definition_t *definition, const type_t *type) {
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].type == type->id && strcmp(forms[i].op, definition->name) == 0)
            return forms[i].form;
    return NULL;
}
