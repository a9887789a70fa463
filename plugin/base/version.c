#include <redop/redop.h>

#define TEXT(x) #x
#define DOTTED(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *redop_version(void) {
    return DOTTED(REDOP_VERSION_MAJOR, REDOP_VERSION_MINOR, REDOP_VERSION_PATCH);
}
