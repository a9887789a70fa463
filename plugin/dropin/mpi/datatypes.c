#include "dropin/mpi/datatypes.h"

#include <pthread.h>
#include <stdatomic.h>

#include "dropin/mpi/state.h"

#define BY_WIDTH(c_type, sign)                                                                     \
    (sizeof(c_type) == 1   ? REDOP_##sign##8                                                       \
     : sizeof(c_type) == 2 ? REDOP_##sign##16                                                      \
     : sizeof(c_type) == 4 ? REDOP_##sign##32                                                      \
                           : REDOP_##sign##64)
#define SCALAR(handle, type, group, c_type)                                                        \
    { handle, type, GROUP_##group, sizeof(c_type), false, false }
#define INTEGER(handle, sign, c_type) SCALAR(handle, BY_WIDTH(c_type, sign), INTEGER, c_type)
#define PAIR(handle, type, c_type)                                                                 \
    {                                                                                              \
        handle, type, GROUP_PAIR,                                                                  \
            2 * (sizeof(c_type) > sizeof(int) ? sizeof(c_type) : sizeof(int)), false,              \
            sizeof(c_type) != sizeof(int)                                                          \
    }

/* redop_mpi_type gives a type's first row. */
static const element_t predefined[] = {
    SCALAR(MPI_DOUBLE, REDOP_F64, FLOAT, double),
    SCALAR(MPI_FLOAT, REDOP_F32, FLOAT, float),
    INTEGER(MPI_INT8_T, I, int8_t),
    INTEGER(MPI_INT16_T, I, int16_t),
    INTEGER(MPI_INT32_T, I, int32_t),
    INTEGER(MPI_INT64_T, I, int64_t),
    INTEGER(MPI_UINT8_T, U, uint8_t),
    INTEGER(MPI_UINT16_T, U, uint16_t),
    INTEGER(MPI_UINT32_T, U, uint32_t),
    INTEGER(MPI_UINT64_T, U, uint64_t),
    INTEGER(MPI_SIGNED_CHAR, I, char),
    INTEGER(MPI_SHORT, I, short),
    INTEGER(MPI_INT, I, int),
    INTEGER(MPI_LONG, I, long),
    INTEGER(MPI_LONG_LONG, I, long long),
    INTEGER(MPI_UNSIGNED_CHAR, U, char),
    INTEGER(MPI_UNSIGNED_SHORT, U, short),
    INTEGER(MPI_UNSIGNED, U, int),
    INTEGER(MPI_UNSIGNED_LONG, U, long),
    INTEGER(MPI_UNSIGNED_LONG_LONG, U, long long),
    INTEGER(MPI_AINT, I, MPI_Aint),
    INTEGER(MPI_OFFSET, I, MPI_Offset),
    INTEGER(MPI_COUNT, I, MPI_Count),
    SCALAR(MPI_BYTE, REDOP_U8, BYTE, char),
    SCALAR(MPI_C_BOOL, REDOP_BOOL, LOGICAL, bool),
    SCALAR(MPI_CXX_BOOL, REDOP_BOOL, LOGICAL, bool),
    SCALAR(MPI_C_FLOAT_COMPLEX, REDOP_C64, COMPLEX, float[2]),
    SCALAR(MPI_C_COMPLEX, REDOP_C64, COMPLEX, float[2]),
    SCALAR(MPI_CXX_FLOAT_COMPLEX, REDOP_C64, COMPLEX, float[2]),
    SCALAR(MPI_C_DOUBLE_COMPLEX, REDOP_C128, COMPLEX, double[2]),
    SCALAR(MPI_CXX_DOUBLE_COMPLEX, REDOP_C128, COMPLEX, double[2]),
    PAIR(MPI_SHORT_INT, REDOP_I16, short),
    PAIR(MPI_2INT, REDOP_I32, int),
    PAIR(MPI_LONG_INT, BY_WIDTH(long, I), long),
    PAIR(MPI_FLOAT_INT, REDOP_F32, float),
    PAIR(MPI_DOUBLE_INT, REDOP_F64, double),
#ifdef MPIX_C_FLOAT16
    SCALAR(MPIX_C_FLOAT16, REDOP_F16, FLOAT, uint16_t),
#endif
};

/* Fortran's datatypes have the sizes that its compiler chose, so a group and a size name each. */
static const struct {
    MPI_Datatype handle;
    unsigned group;
} fortran[] = {
    {MPI_DOUBLE_PRECISION, GROUP_FLOAT},
    {MPI_REAL, GROUP_FLOAT},
    {MPI_INTEGER, GROUP_INTEGER},
    {MPI_LOGICAL, GROUP_LOGICAL},
    {MPI_COMPLEX, GROUP_COMPLEX},
    {MPI_DOUBLE_COMPLEX, GROUP_COMPLEX},
    {MPI_2INTEGER, GROUP_PAIR},
    {MPI_2REAL, GROUP_REAL_PAIR},
    {MPI_2DOUBLE_PRECISION, GROUP_REAL_PAIR},
#ifdef MPI_REAL8 /* an MPI that was built without Fortran has none of these */
    {MPI_REAL4, GROUP_FLOAT},
    {MPI_REAL8, GROUP_FLOAT},
    {MPI_COMPLEX8, GROUP_COMPLEX},
    {MPI_COMPLEX16, GROUP_COMPLEX},
    {MPI_INTEGER1, GROUP_INTEGER},
    {MPI_INTEGER2, GROUP_INTEGER},
    {MPI_INTEGER4, GROUP_INTEGER},
    {MPI_INTEGER8, GROUP_INTEGER},
#endif
#ifdef MPI_LOGICAL8
    {MPI_LOGICAL1, GROUP_LOGICAL},
    {MPI_LOGICAL2, GROUP_LOGICAL},
    {MPI_LOGICAL4, GROUP_LOGICAL},
    {MPI_LOGICAL8, GROUP_LOGICAL},
#endif
};

/* The elements of those that C lacks. */
static const element_t fortran_only[] = {
    SCALAR(MPI_DATATYPE_NULL, REDOP_I16, LOGICAL, int16_t),
    SCALAR(MPI_DATATYPE_NULL, REDOP_I32, LOGICAL, int32_t),
    SCALAR(MPI_DATATYPE_NULL, REDOP_I64, LOGICAL, int64_t),
    SCALAR(MPI_DATATYPE_NULL, REDOP_F32, REAL_PAIR, float[2]),
    SCALAR(MPI_DATATYPE_NULL, REDOP_F64, REAL_PAIR, double[2]),
};

/* Of a datatype from MPI_Type_create_f90_real and its kin; 0 for any other. */
static unsigned group_by_precision(MPI_Datatype handle) {
    int combiner = MPI_COMBINER_NAMED;
#if MPI_VERSION >= 4
    MPI_Count counts[4];
    PMPI_Type_get_envelope_c(handle, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
#else
    int counts[3];
    PMPI_Type_get_envelope(handle, &counts[0], &counts[1], &counts[2], &combiner);
#endif
    return combiner == MPI_COMBINER_F90_REAL      ? GROUP_FLOAT
           : combiner == MPI_COMBINER_F90_INTEGER ? GROUP_INTEGER
           : combiner == MPI_COMBINER_F90_COMPLEX ? GROUP_COMPLEX
                                                  : 0;
}

static const element_t *find_sized(MPI_Datatype handle, unsigned group) {
    int size = 0;
    if (group)
        PMPI_Type_size(handle, &size);
    for (size_t i = 0; group && i < COUNT_OF(predefined) + COUNT_OF(fortran_only); i++) {
        const element_t *element =
            i < COUNT_OF(predefined) ? &predefined[i] : &fortran_only[i - COUNT_OF(predefined)];
        if (element->group == group && element->size == (size_t)size && !element->padded)
            return element;
    }
    return NULL;
}

/* Kept for good. Handles are reused, so a datatype is known by an attribute that points here. */
typedef struct made {
    element_t element;
    struct made *next;
    atomic_bool freed; /* by a program that should not have */
} made_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static made_t *all_made;
static atomic_int key = MPI_KEYVAL_INVALID;

const element_t *element_find(MPI_Datatype handle) {
    if (handle == MPI_DATATYPE_NULL)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(predefined); i++)
        if (predefined[i].handle == handle)
            return &predefined[i];
    for (size_t i = 0; i < COUNT_OF(fortran); i++)
        if (fortran[i].handle == handle)
            return find_sized(handle, fortran[i].group);
    made_t *made = NULL;
    int found = 0;
    if (key != MPI_KEYVAL_INVALID)
        PMPI_Type_get_attr(handle, key, (void *)&made, &found);
    return found ? &made->element : find_sized(handle, group_by_precision(handle));
}

void datatypes_end(bool frees) {
    pthread_mutex_lock(&lock);
    for (made_t *made = all_made; made; made = made->next) {
        MPI_Datatype handle = made->element.handle;
        if (frees && !made->freed)
            PMPI_Type_free(&handle);
        made->freed = true;
    }
    if (!frees)
        key = MPI_KEYVAL_INVALID;
    pthread_mutex_unlock(&lock);
}

static int note_freed(MPI_Datatype handle, int keyval, void *value, void *extra) {
    (void)keyval, (void)extra;
    made_t *made = value;
    if (made->element.handle == handle)
        made->freed = true;
    return MPI_SUCCESS;
}

/* Of MPI_PACKED, which no op takes: MPI_Accumulate would gladly add up MPI_BYTEs. */
static redop_status_t commit(made_t *made) {
    int keyval = key;
    if (keyval == MPI_KEYVAL_INVALID)
        TRY(mpi_status(PMPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_freed, &keyval, NULL),
                       "MPI_Type_create_keyval"));
    key = keyval;
    MPI_Datatype *handle = &made->element.handle;
    TRY(mpi_status(PMPI_Type_contiguous((int)made->element.size, MPI_PACKED, handle),
                   "MPI_Type_contiguous"));
    char name[MPI_MAX_OBJECT_NAME];
    snprintf(name, sizeof name, "redop %s%s", redop_type_name(made->element.type),
             element_is_struct(&made->element) ? " struct" : "");
    PMPI_Type_set_name(*handle, name);
    TRY(mpi_status(PMPI_Type_commit(handle), "MPI_Type_commit"));
    return mpi_status(PMPI_Type_set_attr(*handle, keyval, made), "MPI_Type_set_attr");
}

static bool same_element(const element_t *a, const element_t *b) {
    return a->type == b->type && a->size == b->size &&
           (a->group == b->group || (!element_is_struct(a) && !element_is_struct(b)));
}

static redop_status_t find_or_make(MPI_Datatype *result, const element_t *wanted) {
    made_t *made = all_made;
    while (made && (made->freed || !same_element(&made->element, wanted)))
        made = made->next;
    if (!made) {
        if (!(made = calloc(1, sizeof *made)))
            return FAIL_NO_MEMORY();
        made->element = *wanted;
        made->next = all_made;
        all_made = made;
        redop_status_t status = commit(made);
        made->freed = status != REDOP_OK;
        TRY(status);
    }
    *result = made->element.handle;
    return REDOP_OK;
}

static redop_status_t datatype_of(MPI_Datatype *result, const char *name, redop_type_t type,
                                  const char *function) {
    if (!result)
        return FAIL(REDOP_INVALID, "%s: result is NULL", function);
    *result = MPI_DATATYPE_NULL;
    TRY(require_mpi_running(function));
    redop_info_t info = {.size = sizeof info};
    TRY(redop_describe(name, type, &info));
    static const char *const on_pairs[] = {"argmin", "argmax", "argmin_nan", "argmax_nan"};
    bool pair = false;
    for (size_t i = 0; i < COUNT_OF(on_pairs); i++)
        pair |= strcmp(name, on_pairs[i]) == 0;
    /* The only scalars that C lacks are floats. */
    unsigned group = pair ? GROUP_PAIR : info.input_is_struct ? GROUP_STRUCT : GROUP_FLOAT;
    element_t wanted = {MPI_DATATYPE_NULL, type, group, info.input_size, true, false};
    for (size_t i = 0; i < COUNT_OF(predefined); i++) {
        if (same_element(&predefined[i], &wanted)) {
            *result = predefined[i].handle;
            return REDOP_OK;
        }
    }
    pthread_mutex_lock(&lock);
    redop_status_t status = find_or_make(result, &wanted);
    pthread_mutex_unlock(&lock);
    return status;
}

redop_status_t redop_mpi_type(MPI_Datatype *result, redop_type_t type) {
    return datatype_of(result, "sum", type, __func__);
}

redop_status_t redop_mpi_element_type(MPI_Datatype *result, const char *name, redop_type_t type) {
    return datatype_of(result, name, type, __func__);
}
