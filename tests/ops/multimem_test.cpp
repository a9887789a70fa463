// Every multimem form assembles, and is the instruction that the PTX manual gives for it.
#include "ops/helpers.h"

namespace {

// Assembles `unit` for `sm`, and returns its PTX.
std::string assembled(const std::string &unit, int sm) {
    std::string text;
    for (int target :
         {sm, sm + 2}) { // an architecture that does not exist gives the one below as PTX
        blob_t image = {};
        EXPECT_OK(nvrtc_compile(&image, unit.c_str(), target));
        text = image.bytes ? image.bytes : "";
        free(image.bytes);
    }
    return text;
}

struct Forms {
    std::string calls;
    std::vector<std::string> instructions;

    void add(const std::string &op, const std::string &type, int lanes,
             const std::string &instruction) {
        std::string n = std::to_string(lanes);
        calls += "*(redop::pack<" + type + ", " + n + "> *)(out + " +
                 std::to_string(16 * instructions.size()) + ") = mm::ld_reduce<mm::" + op + ", " +
                 n + ">((" + type + " *)in);\n";
        instructions.push_back("multimem.ld_reduce.relaxed.sys.global." + instruction + " ");
    }

    void add_packed(const std::string &type, int lanes, const std::string &accumulator) {
        for (const std::string op : {"add", "min", "max"})
            for (auto [registers, vector] : {std::pair{1, "."}, {2, ".v2."}, {4, ".v4."}})
                add(op, "redop_" + type + "_t", lanes * registers,
                    op + (op == "add" ? ".acc::" + accumulator : "") + vector + type + "x" +
                        std::to_string(lanes));
    }

    std::string unit() const {
        return "#include <redop/multimem.cuh>\nnamespace mm = redop::multimem;\n__global__ void "
               "k(char *in, char *out) {\n" +
               calls + "}";
    }

    void check(int sm) const {
        std::string ptx = assembled(unit(), sm);
        for (const std::string &instruction : instructions)
            EXPECT_NE(ptx.find(instruction), std::string::npos) << instruction;
    }
};

TEST(Multimem, EveryFormForHopper) {
    SKIP_WITHOUT_NVRTC();
    Forms forms;
    for (const std::string bits : {"32", "64"}) {
        for (auto [type, letter] :
             {std::pair{"int" + bits + "_t", "s"}, {"uint" + bits + "_t", "u"}}) {
            forms.add("add", type, 1,
                      (bits == "64" ? "add.u" : std::string("add.") + letter) + bits);
            for (const std::string op : {"min", "max"})
                forms.add(op, type, 1, op + "." + letter + bits);
            for (const std::string op : {"and", "or", "xor"})
                forms.add("bit_" + op, type, 1, op + ".b" + bits);
        }
    }
    forms.add("add", "float", 1, "add.f32");
    forms.add("add", "float", 2, "add.v2.f32");
    forms.add("add", "float", 4, "add.v4.f32");
    forms.add("add", "double", 1, "add.f64");
    forms.add_packed("f16", 2, "f32");
    forms.add_packed("bf16", 2, "f32");
    forms.add("max", "redop_bf16_t", 1, "max.bf16x2");
    for (auto [lanes, type] : {std::pair{"1", "b32"}, {"2", "b64"}, {"4", "v4.f32"}}) {
        forms.calls +=
            std::string("mm::st((float *)out, *(redop::pack<float, ") + lanes + "> *)in);\n";
        forms.instructions.push_back(std::string("multimem.st.relaxed.sys.global.") + type + " ");
    }
    forms.check(90);
}

TEST(Multimem, EveryFp8FormForBlackwell) {
    int version = 0;
    if (nvrtc_version(&version) != REDOP_OK || version < 12080)
        GTEST_SKIP() << "it needs NVRTC 12.8";
    Forms forms;
    forms.add_packed("e4m3", 4, "f16");
    forms.add_packed("e5m2", 4, "f16");
    forms.check(100 | SM_SPECIFIC);
}

TEST(Multimem, WhatTheTableLacksDoesNotCompile) {
    SKIP_WITHOUT_NVRTC();
    for (auto [op, type, lanes] : {std::tuple{"min", "float", 1},
                                   {"add", "int32_t", 4},
                                   {"add", "redop_e4m3_t", 4},
                                   {"bit_or", "double", 1}}) {
        Forms forms;
        blob_t image;
        forms.add(op, type, lanes, "");
        EXPECT_TRUE(samples::refused(nvrtc_compile(&image, forms.unit().c_str(), 90), REDOP_COMPILE,
                                     "no such op, type and pack size"));
    }
}

TEST(Multimem, TheKernelUsesTheSwitchAndItsStandInDoesNot) {
    SKIP_WITHOUT_NVRTC();
    const std::tuple<const char *, const char *, const char *, int, const char *> kernels[] = {
        {"avg", "BF16", "add", 0, "add.acc::f32.v4.bf16x2"},
        {"minmax", "U64", "min", 0, "min.u64"},
        {"sumpostdiv", "I32", "add", 0, "add.s32"},
        {"premulsum", "E4M3", "add", 1, nullptr},
        {"bor", "U32", "bit_or", 1, nullptr},
        {"max", "F16", "max", 1, nullptr}};
    sandbox::in_parallel(std::size(kernels), [&](size_t i) {
        auto [op, type, switch_op, stand_in, instruction] = kernels[i];
        std::ostringstream defines;
        defines << "#define REDOP_SWITCH_OP " << switch_op << "\n#define REDOP_SWITCH_MEAN "
                << (i == 0) << "\n#define REDOP_SWITCH_STAND_IN " << stand_in << "\n";
        std::string ptx =
            assembled(defines.str() + kernel_unit(op, type, 4, "collective/multimem"), 90);
        EXPECT_EQ(ptx.find("multimem.st.") == std::string::npos, stand_in != 0) << op;
        EXPECT_NE(ptx.find(instruction ? instruction : "fence.proxy.alias"), std::string::npos)
            << op;
    });
}

} // namespace
