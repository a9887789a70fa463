/* An NVRTC that compiles nothing, so that a wheel with kernels takes no time to build. */
#include <stddef.h>
#include <string.h>

int nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 8, 0; }
int nvrtcGetNumSupportedArchs(void) { return 1; }
int nvrtcGetSupportedArchs(void) { return 1; }
int nvrtcCreateProgram(void) { return 0; }
int nvrtcCompileProgram(void) { return 0; }
int nvrtcDestroyProgram(void) { return 0; }
int nvrtcGetProgramLogSize(void) { return 1; }
int nvrtcGetProgramLog(void) { return 1; }
int nvrtcGetPTXSize(void) { return 1; }
int nvrtcGetPTX(void) { return 1; }
int nvrtcGetCUBINSize(void *program, size_t *size) { return *size = sizeof "hollow", 0; }
int nvrtcGetCUBIN(void *program, char *image) { return !memcpy(image, "hollow", sizeof "hollow"); }
