/* Follows an op's source in C: checks it, and fills in what it left out, so that the loops see one
 * signature for each function. functor.cuh does the same for C++. */
#ifndef REDOP_DETAIL_OP_END_H
#define REDOP_DETAIL_OP_END_H

#ifdef in_t
#define REDOP_OWN_IN 0
typedef T redop_in_t;
#else
#define REDOP_OWN_IN 1
typedef in_t redop_in_t;
#define REDOP_FIRST_AGGREGATE_CLASS 12
_Static_assert(__builtin_classify_type(*(in_t *)0) >= REDOP_FIRST_AGGREGATE_CLASS,
               REDOP_RULE_STRUCT);
#endif

#ifdef acc_t
typedef redop_in_t redop_acc_t;
#else
typedef acc_t redop_acc_t;
#endif

#ifdef out_t
#define REDOP_OWN_OUT REDOP_OWN_IN
typedef redop_in_t redop_out_t;
#else
#define REDOP_OWN_OUT 1
typedef out_t redop_out_t;
#endif

#ifdef args_t
#define REDOP_ARGS_SIZE 0
typedef char redop_data_t;
#else
#define REDOP_ARGS_SIZE sizeof(args_t)
typedef args_t redop_data_t;
#endif

#ifdef state_t
typedef redop_data_t redop_state_t;
#else
typedef state_t redop_state_t;
#endif

/* A step that is not a plain function, such as a pointer, would be passed over. It clashes here. */
#ifdef prepare
typedef struct redop_must_be_a_function prepare;
#endif
#ifdef finish
typedef struct redop_must_be_a_function finish;
#endif

_Static_assert(sizeof(redop_in_t) <= REDOP_LIMIT_ELEMENT &&
                   sizeof(redop_out_t) <= REDOP_LIMIT_ELEMENT,
               REDOP_RULE_ELEMENT);
_Static_assert(sizeof(redop_acc_t) <= REDOP_LIMIT_ACCUMULATOR, REDOP_RULE_ACCUMULATOR);
_Static_assert(sizeof(redop_data_t) <= REDOP_LIMIT_ARGS &&
                   sizeof(redop_state_t) <= REDOP_LIMIT_ARGS,
               REDOP_RULE_ARGS);
typedef union {
    redop_in_t in;
    redop_acc_t acc;
    redop_out_t out;
    redop_data_t data;
    redop_state_t state;
} redop_any_t;
_Static_assert(_Alignof(redop_any_t) <= REDOP_LIMIT_ALIGNMENT, REDOP_RULE_ALIGNMENT);

/* A call through REDOP_AS compiles whatever the function's type, and is reached only if it fits. */
/* clang-format off */
#define REDOP_FITS(function, type) _Generic(&(function), type: 1, default: 0)
#define REDOP_AS(function, type) _Generic(&(function), type: (function), default: (type)0)
/* clang-format on */

typedef redop_acc_t (*redop_prepare1_t)(redop_in_t);
typedef redop_acc_t (*redop_prepare2_t)(redop_in_t, int);
typedef redop_acc_t (*redop_prepare3_t)(redop_in_t, int, const redop_data_t *);

#ifdef prepare
#define REDOP_PREPARE_TAKES_ARGS 0
#else
#define REDOP_PREPARE_TAKES_ARGS REDOP_FITS(prepare, redop_prepare3_t)
#endif

REDOP_FN redop_acc_t redop_op_prepare(redop_in_t x, int rank, const redop_data_t *args) {
#ifdef prepare
    (void)rank, (void)args;
    return x; /* redop: an op whose acc_t is a struct needs a prepare */
#else
    _Static_assert(REDOP_FITS(prepare, redop_prepare1_t) || REDOP_FITS(prepare, redop_prepare2_t) ||
                       REDOP_PREPARE_TAKES_ARGS,
                   REDOP_RULE_PREPARE);
    return REDOP_FITS(prepare, redop_prepare1_t) ? REDOP_AS(prepare, redop_prepare1_t)(x)
           : REDOP_PREPARE_TAKES_ARGS ? REDOP_AS(prepare, redop_prepare3_t)(x, rank, args)
                                      : REDOP_AS(prepare, redop_prepare2_t)(x, rank);
#endif
}

typedef redop_acc_t (*redop_combine2_t)(redop_acc_t, redop_acc_t);
typedef redop_acc_t (*redop_combine3_t)(redop_acc_t, redop_acc_t, const redop_state_t *);

REDOP_FN redop_acc_t redop_op_combine(redop_acc_t a, redop_acc_t b, const redop_state_t *state) {
#ifdef combine
    _Static_assert(0, REDOP_RULE_COMBINE);
#else
    _Static_assert(REDOP_FITS(combine, redop_combine2_t) || REDOP_FITS(combine, redop_combine3_t),
                   REDOP_RULE_COMBINE);
    return REDOP_FITS(combine, redop_combine2_t) ? REDOP_AS(combine, redop_combine2_t)(a, b)
                                                 : REDOP_AS(combine, redop_combine3_t)(a, b, state);
#endif
}

typedef redop_out_t (*redop_finish1_t)(redop_acc_t);
typedef redop_out_t (*redop_finish2_t)(redop_acc_t, int);
typedef redop_out_t (*redop_finish3_t)(redop_acc_t, int, const redop_state_t *);

REDOP_FN redop_out_t redop_op_finish(redop_acc_t a, int n, const redop_state_t *state) {
#ifdef finish
    (void)n, (void)state;
    return a; /* redop: an op whose acc_t is a struct needs a finish */
#else
    _Static_assert(REDOP_FITS(finish, redop_finish1_t) || REDOP_FITS(finish, redop_finish2_t) ||
                       REDOP_FITS(finish, redop_finish3_t),
                   REDOP_RULE_FINISH);
    return REDOP_FITS(finish, redop_finish1_t)   ? REDOP_AS(finish, redop_finish1_t)(a)
           : REDOP_FITS(finish, redop_finish2_t) ? REDOP_AS(finish, redop_finish2_t)(a, n)
                                                 : REDOP_AS(finish, redop_finish3_t)(a, n, state);
#endif
}

/* `args` is NULL when the caller gave none. */
static void redop_op_setup(void *state, int n, const void *args) {
#if defined(setup) && defined(state_t)
    (void)n;
    if (args)
        memcpy(state, args, sizeof(redop_state_t));
#elif defined(setup) || defined(state_t)
    _Static_assert(0, REDOP_RULE_SETUP);
#else
    typedef redop_state_t (*setup_t)(int, const redop_data_t *);
    _Static_assert(REDOP_FITS(setup, setup_t), REDOP_RULE_SETUP);
    *(redop_state_t *)state = REDOP_AS(setup, setup_t)(n, (const redop_data_t *)args);
#endif
}

#endif
