#pragma once

#include "support/samples.h"
#include "support/sandbox.h"

extern "C" {
#include "cuda/device.h"
#include "cuda/nvrtc.h"
}

inline bool has_nvrtc() {
    int version;
    return nvrtc_version(&version) == REDOP_OK;
}

#define SKIP_WITHOUT_NVRTC()                                                                       \
    if (!has_nvrtc())                                                                              \
    GTEST_SKIP() << redop_last_error()

inline testing::AssertionResult holds(const std::string &text, const std::string &words) {
    if (text.find(words) != std::string::npos)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << '"' << words << "\" is not in: " << text;
}

inline std::string kernel_unit(const char *op, const char *type, int ranks, const char *kernel) {
    std::ostringstream unit;
    unit << "#define REDOP_OP_ROW REDOP_ROW_" << type << "\n#define REDOP_RANKS " << ranks
         << "\n#define REDOP_OUTPUT_IS_F32 0\n#include <redop/detail/op_support.h>\nnamespace "
            "redop_op {\n"
         << "#include <redop/detail/op_begin.h>\n#include <redop/ops/" << op << ".h>\n"
         << "#include <redop/detail/op_end.cuh>\n}\n#include \"kernels/" << kernel << ".cuh\"\n";
    return unit.str();
}

// A fold of one source, through host memory that the GPU maps.
inline oracle::Bytes fold_on_gpu(redop_t op, const oracle::Bytes &input) {
    const redop_info_t info = samples::info_of(op);
    const size_t count = input.size() / info.input_size, out_bytes = count * info.output_size;
    device_t device;
    unsigned char *memory;
    if (device_open(&device, 0) != REDOP_OK || CU(CtxSetCurrent, device.context) != REDOP_OK ||
        CU(MemHostAlloc, &memory, out_bytes + input.size(), GPU_HOST_MAPPED) != REDOP_OK)
        throw std::runtime_error(redop_last_error());
    const void *src[] = {std::memcpy(memory + out_bytes, input.data(), input.size())};
    EXPECT_OK(redop_fold(op, src, 1, memory, count, nullptr));
    EXPECT_OK(CU(StreamSynchronize, nullptr));
    oracle::Bytes output(memory, memory + out_bytes);
    cu.MemFreeHost(memory);
    return output;
}

// The output of use_op, with REDOP_LOG on.
inline std::string use_op(std::vector<std::string> settings,
                          const std::vector<std::string> &arguments) {
    settings.emplace_back("REDOP_LOG=1");
    settings.push_back(sandbox::build_dir / "tests/bin/use_op");
    settings.insert(settings.end(), arguments.begin(), arguments.end());
    return sandbox::run(settings).output;
}

inline const std::string no_compilers[] = {"REDOP_CC=/no/such/cc",
                                           "REDOP_NVRTC=/no/such/libnvrtc.so"};
