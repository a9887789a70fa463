/* Parameter lists for passing a call on to any MPI. Handles differ in width between MPIs, so each
 * argument is taken as a whole machine word. */
#ifndef REDOP_DROPIN_MPI_WORDS_H
#define REDOP_DROPIN_MPI_WORDS_H

#include <stdint.h>

typedef void function_t(void);

// clang-format off
#define WORDS_0(type)
#define WORDS_1(type) type a
#define WORDS_2(type) WORDS_1(type), type b
#define WORDS_3(type) WORDS_2(type), type c
#define WORDS_4(type) WORDS_3(type), type d
#define WORDS_5(type) WORDS_4(type), type e
#define WORDS_6(type) WORDS_5(type), type f
#define WORDS_7(type) WORDS_6(type), type g
#define WORDS_8(type) WORDS_7(type), type h
#define WORDS_9(type) WORDS_8(type), type i
#define VOID_0 void
#define VOID_1
#define VOID_2
#define VOID_3
#define VOID_4
#define VOID_5
#define VOID_6
#define VOID_7
#define VOID_8
#define VOID_9
#define PARAMETERS(count) (VOID_##count WORDS_##count(uintptr_t))
// clang-format on

#endif
