#define REDOP_BEATS(a, b) ((a) > (b))
#define REDOP_NAN_WINS 1
#include <redop/ops/argbest.h>
