#define REDOP_BEATS(a, b) ((a) < (b))
#define REDOP_NAN_WINS 0
#include <redop/ops/argbest.h>
