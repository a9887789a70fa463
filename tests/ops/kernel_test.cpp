// What can be known of the kernels without a GPU: they compile, to the intended instructions.
#include "ops/helpers.h"

namespace {

// NVRTC gives PTX for an architecture that it does not know; the nearest below is the one meant.
std::string ptx_of(const char *op, const char *type, int ranks, const char *kernel, int sm,
                   const std::string &defines = "") {
    blob_t ptx = {};
    EXPECT_OK(
        nvrtc_compile(&ptx, (defines + kernel_unit(op, type, ranks, kernel)).c_str(), sm + 1));
    std::string text = ptx.bytes ? ptx.bytes : "";
    free(ptx.bytes);
    return text;
}

TEST(Kernels, CompileForEveryArchitectureAndRankCount) {
    SKIP_WITHOUT_NVRTC();
    const std::tuple<const char *, redop_type_t, int, int> jobs[] = {
        {"avg", REDOP_BF16, 75, 2},
        {"sum", REDOP_F32, 90, 13},
        {"premulsum", REDOP_E5M2, 80, 19},
        {"max", REDOP_F16, 89, 1},
        {"avg", REDOP_I64, 100, 1}};
    sandbox::in_parallel(std::size(jobs), [&](size_t i) {
        auto [name, type, sm, ranks] = jobs[i];
        EXPECT_OK(redop_precompile(name, type, 0, sm, ranks));
    });
}

// Two ops stand for the library's whole list.
TEST(Kernels, GeneralOnesCompileForTheOldestGpu) {
    SKIP_WITHOUT_NVRTC();
    std::string unit = "#define REDOP_GENERAL 1\n#define REDOP_EACH_GENERAL_OP(X) X(0) X(1)\n"
                       "#include <redop/detail/op_support.h>\n";
    for (auto [index, op, type] : {std::tuple{"0", "premulsum", "E4M3"}, {"1", "avg", "C64"}})
        unit += std::string("#define REDOP_OP_ROW REDOP_ROW_") + type + "\nnamespace redop_op_" +
                index + " {\n#include <redop/detail/op_begin.h>\n#include <redop/ops/" + op +
                ".h>\n#include <redop/detail/op_end.cuh>\n}\n#undef REDOP_OP_ROW\n";
    for (const char *kernel :
         {"collective/ll", "collective/simple", "collective/cpu_fold", "fold/general_fold"}) {
        blob_t ptx = {};
        EXPECT_OK(
            nvrtc_compile(&ptx, (unit + "#include \"kernels/" + kernel + ".cuh\"\n").c_str(), 76));
        free(ptx.bytes);
    }
}

TEST(Kernels, FoldSubtrees) {
    SKIP_WITHOUT_NVRTC();
    EXPECT_OK(redop_precompile("premulsum", REDOP_BF16, REDOP_OUTPUT_F32 | REDOP_FOR_NODES, 90, 1));
    EXPECT_OK(redop_precompile("max", REDOP_I8, REDOP_FOR_NODES, 90, 1));
}

TEST(Kernels, EveryOpCompiles) {
    SKIP_WITHOUT_NVRTC();
    const char *name;
    std::vector<std::string> names;
    while (redop_op_at(names.size(), &name, nullptr))
        names.emplace_back(name);
    sandbox::in_parallel(names.size(), [&](size_t i) {
        for (auto [type, row] :
             {std::pair{REDOP_I16, "I16"}, {REDOP_BF16, "BF16"}, {REDOP_F64, "F64"}}) {
            redop_info_t info = {};
            info.size = sizeof info;
            if (redop_describe(names[i].c_str(), type, &info) == REDOP_OK) {
                EXPECT_TRUE(
                    holds(ptx_of(names[i].c_str(), row, 2, "common/describe", 90), "redop_layout"))
                    << names[i];
            }
        }
    });
}

TEST(Kernels, UseWideAccessesAndPackedInstructions) {
    SKIP_WITHOUT_NVRTC();
    std::string mean = ptx_of("avg", "BF16", 8, "fold/fold", 90);
    for (const char *instruction :
         {"no_allocate.v4.u32", "st.global.cs.v4.u32", "cvt.rn.bf16x2.f32"})
        EXPECT_TRUE(holds(mean, instruction));
    EXPECT_FALSE(holds(ptx_of("premulsum", "F32", 2, "fold/fold", 90), "fma."));
    EXPECT_FALSE(holds(mean, ".ftz"));
    EXPECT_TRUE(holds(ptx_of("max", "BF16", 2, "fold/fold", 90), "max.bf16x2"));
    EXPECT_TRUE(holds(ptx_of("sum", "E4M3", 2, "fold/fold", 90), "cvt.rn.satfinite.e4m3x2.f32"));
}

// all_runs_are_full, in kernels/tensor/segment_run.cuh, says why.
TEST(Kernels, SegmentsNeverVoteOnAConstant) {
    SKIP_WITHOUT_NVRTC();
    const std::string defines = "#define SEGMENT_READING 2\n#define SEGMENT_FLAT 1\n#define "
                                "SEGMENT_PASS 0\n#define SEGMENT_RUN ";
    for (const std::string run : {"1", "2"})
        EXPECT_EQ(bool(holds(ptx_of("sum", "F32", 0, "tensor/segment", 90, defines + run + "\n"),
                             "vote.sync.all")),
                  run != "1");
}

TEST(Kernels, ShortSegmentKernelsCompileForTheOldestGpu) {
    SKIP_WITHOUT_NVRTC();
    const std::string defines = "#define SEGMENT_READING 0\n#define SEGMENT_FLAT 1\n"
                                "#define SEGMENT_RUN 32\n#define SEGMENT_ALIGNED 0\n";
    for (const char *kernel : {"tensor/segment_ragged", "tensor/segment_batch"})
        EXPECT_TRUE(holds(ptx_of("sum", "BF16", 0, kernel, 75, defines), "ld.global.nc.v4.u32"))
            << kernel;
}

// They are launched early, so a global access before the wait would race with the previous kernel.
TEST(Kernels, PeerKernelsAwaitThePreviousKernelFirst) {
    SKIP_WITHOUT_NVRTC();
    for (const char *kernel : {"collective/ll", "collective/simple"}) {
        std::string ptx = ptx_of("premulsum", "F32", 2, kernel, 90);
        size_t entry = ptx.find(".entry"), wait = ptx.find("griddepcontrol.wait", entry);
        ASSERT_NE(wait, std::string::npos) << kernel;
        EXPECT_FALSE(holds(ptx.substr(entry, wait - entry), ".global")) << kernel;
    }
}

TEST(Kernels, PeerKernelsSpillNothingUpTo72Ranks) {
    SKIP_WITHOUT_NVRTC();
    if (!std::filesystem::exists(REDOP_PTXAS))
        GTEST_SKIP() << "it needs the CUDA Toolkit's ptxas";
    const std::tuple<const char *, const char *, int> jobs[] = {
        {"sum", "BF16", 2},  {"avg", "BF16", 7},       {"avg", "F32", 8},
        {"avg", "BF16", 12}, {"premulsum", "F16", 16}, {"avg", "F32", 72}};
    sandbox::in_parallel(2 * std::size(jobs), [&](size_t i) {
        const auto [op, type, ranks] = jobs[i / 2];
        const sandbox::Folder folder;
        const char *kernel = i % 2 ? "collective/ll" : "collective/simple";
        const sandbox::Outcome assembled = sandbox::run(
            {REDOP_PTXAS, "-arch=sm_90", "--warn-on-spills", "--warning-as-error", "-o",
             folder.path() / "out", folder.write("in.ptx", ptx_of(op, type, ranks, kernel, 90))});
        EXPECT_EQ(assembled.status, 0) << kernel << ", " << ranks << " ranks: " << assembled.output;
    });
}

// Narrow lanes that are taken apart after each load would leave only one load in flight.
TEST(Kernels, AFoldsLoadsStayWholeWordsUntilTheyAreUsed) {
    SKIP_WITHOUT_NVRTC();
    const std::string ptx = ptx_of("sum", "BF16", 4, "fold/fold", 90);
    const std::string load = "ld.global.L1::no_allocate.v4.u32";
    size_t first = ptx.find(load, ptx.find(".entry")), eighth = first;
    for (int i = 1; i < 8; i++)
        eighth = ptx.find(load, eighth + 1);
    ASSERT_NE(eighth, std::string::npos);
    EXPECT_FALSE(holds(ptx.substr(first, eighth - first), "%rs"));
}

size_t occurrences(const std::string &text, const std::string &words) {
    size_t count = 0;
    for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + 1))
        count++;
    return count;
}

// A handshake's words are 64 bits wide. The 32-bit ones are the direct path's barrier, the staged
// path's, and a failed call's last word.
TEST(Kernels, BarriersAreAtSystemScope) {
    SKIP_WITHOUT_NVRTC();
    std::string ptx = ptx_of("sum", "F32", 2, "collective/simple", 90);
    EXPECT_EQ(occurrences(ptx, "st.release.sys.global.u32"), 3U);
    EXPECT_GE(occurrences(ptx, "ld.acquire.sys.global.u32"), 3U);
    EXPECT_FALSE(holds(ptx, ".gpu."));
}

} // namespace
