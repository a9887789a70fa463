// A stand-in for NVRTC, whose "machine code" is the text that it was given, and the compiler that
// takes that text when a kernel is first launched.
#include <dlfcn.h>

#include <cstring>

#include "simulator/device.h"
#include "support/sandbox.h"

namespace simulator {

const Kernel &compile(const std::string &unit, const std::string &function) {
    const sandbox::Folder folder;
    const std::string root = sandbox::source_dir, library = folder.path() / "kernel.so";
    const std::string exported = "extern \"C\" __attribute__((visibility(\"default\"))) const auto "
                                 "simulated_kernel = simulator::Exported<" +
                                 function + ">::kernel;\n";
    const sandbox::Outcome outcome =
        sandbox::run({SIMULATOR_COMPILER, "-std=gnu++20", "-O1", "-w", "-shared", "-fPIC",
                      "-fvisibility=hidden", "-ffp-contract=off", "-fno-strict-aliasing",
                      "-DFP_FAST_FMAF=1", "-I" + root + "/tests/simulator/shadow",
                      "-I" + root + "/tests", "-I" + root + "/include", "-I" + root, "-include",
                      "prelude.h", folder.write("kernel.cpp", unit + exported), "-o", library});
    void *handle = outcome.status == 0 ? dlopen(library.c_str(), RTLD_NOW) : nullptr;
    if (!handle)
        fault("a kernel that does not compile:\n" + (outcome.status ? outcome.output : dlerror()));
    return *static_cast<const Kernel *>(dlsym(handle, "simulated_kernel"));
}

} // namespace simulator

extern "C" {

int nvrtcVersion(int *major, int *minor) {
    *major = 12;
    *minor = 0;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *) { return 1; }
int nvrtcGetSupportedArchs(int *) { return 1; }

int nvrtcCreateProgram(std::string **program, const char *unit, const char *, int,
                       const char *const *, const char *const *) {
    *program = new std::string(unit);
    return 0;
}

int nvrtcCompileProgram(std::string *, int, const char *const *) { return 0; }

int nvrtcDestroyProgram(std::string **program) {
    delete *program;
    return 0;
}

int nvrtcGetCUBINSize(const std::string *program, size_t *size) {
    *size = program->size() + 1;
    return 0;
}

int nvrtcGetCUBIN(const std::string *program, char *image) {
    memcpy(image, program->c_str(), program->size() + 1);
    return 0;
}

int nvrtcGetPTXSize(const std::string *, size_t *) { return 1; }
int nvrtcGetPTX(const std::string *, char *) { return 1; }
int nvrtcGetProgramLogSize(const std::string *, size_t *) { return 1; }
int nvrtcGetProgramLog(const std::string *, char *) { return 1; }
}
