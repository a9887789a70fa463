#include "cuda/general.h"

#include "base/util.h"

/* The contract's first table. NCCL has the first six. */
static const char *const names[] = {"sum",       "avg",        "prod",   "min", "max",
                                    "premulsum", "sumpostdiv", "minmax", "copy"};
enum { COMMON_OPS = 2, NCCL_OPS = 6, MOST_TYPES = 32 };

static general_op_t ops[COUNT_OF(names) * MOST_TYPES];
static size_t op_count;

static void list_ops(void) {
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        definition_t *definition;
        redop_type_t id;
        registry_find(&definition, names[i]);
        for (size_t t = 0; t < MOST_TYPES && redop_type_at(t, &id); t++) {
            const type_t *type = type_find(id);
            bool is_float = type->kind & (REDOP_KIND_NARROW | REDOP_KIND_WIDE);
            bool runs_as_integer = is_float && (definition->traits & OP_KEEPS_BITS);
            bool is_common = id == REDOP_BF16 || id == REDOP_F16 || id == REDOP_F32;
            if ((definition->compiled & type->kind) && !runs_as_integer)
                ops[op_count++] = (general_op_t){
                    definition, type, is_float && i < NCCL_OPS ? GENERAL_NCCL : GENERAL_OTHERS,
                    is_common && i < COMMON_OPS};
        }
    }
}

const general_op_t *general_op_at(size_t index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_ops);
    return index < op_count ? &ops[index] : NULL;
}

int general_op_index(const variant_t *variant) {
    const general_op_t *op;
    for (size_t i = 0; !variant->f32_output && (op = general_op_at(i)); i++)
        if (op->definition == variant->definition && op->type == variant->type)
            return (int)i;
    return -1;
}

char *general_unit(general_family_t family, const char *header) {
    char *unit = NULL;
    size_t size;
    const general_op_t *op;
    FILE *text = open_memstream(&unit, &size);
    if (!text)
        return NULL;
    fputs("#define REDOP_GENERAL 1\n#include <redop/detail/op_support.h>\n", text);
    for (size_t i = 0; (op = general_op_at(i)); i++)
        if (op->family == family)
            fprintf(text,
                    "#define REDOP_OP_ROW %s\nnamespace redop_op_%zu {\n"
                    "#include <redop/detail/op_begin.h>\n%s#include <redop/detail/op_end.cuh>\n"
                    "}\n#undef REDOP_OP_ROW\n",
                    op->type->row, i, op->definition->source);
    fputs("#define REDOP_EACH_GENERAL_OP(X)", text);
    for (size_t i = 0; (op = general_op_at(i)); i++)
        if (op->family == family)
            fprintf(text, " X(%zu)", i);
    fprintf(text, "\n#include \"kernels/%s.cuh\"\n", header);
    if (fclose(text) == 0)
        return unit;
    free(unit);
    return NULL;
}
