// Ops compiled ahead of time, used where nothing may be compiled.
#include "ops/helpers.h"

using samples::refused;

namespace {

const std::string plugin = sandbox::build_dir / "tests/lib/example_ops.so";

class Plugin : public testing::Test {
protected:
    sandbox::Folder cache;

    void SetUp() override {
        if (!std::filesystem::exists(plugin))
            GTEST_SKIP() << "a sanitized build makes no plugin";
    }

    std::string use_bare(const std::string &setting,
                         const std::vector<std::string> &arguments) const {
        return use_op(
            {setting, "REDOP_CACHE_DIR=" + cache.path().string(), no_compilers[0], no_compilers[1]},
            arguments);
    }
};

TEST_F(Plugin, RunsOnTheCpuWithNoCompiler) {
    EXPECT_TRUE(holds(use_bare("REDOP_PLUGINS=:" + plugin, {"cpu", "rms", "1", "7"}), "result=5 "));
}

TEST_F(Plugin, LoadsOnceAndCompilesOtherTypesFromItsSource) {
    ASSERT_OK(redop_load_plugin(plugin.c_str()));
    ASSERT_OK(redop_load_plugin(plugin.c_str()));
    EXPECT_EQ(samples::info_of(samples::create({"bounds", REDOP_F32}).get()).input_size, 12U);
    EXPECT_EQ(samples::fold_on_host(samples::create({"rms", REDOP_F16}).get(),
                                    {oracle::encode(REDOP_F16, 1), oracle::encode(REDOP_F16, 7)}),
              oracle::encode(REDOP_F16, 5));
    std::string twin = cache.write("twin.so", sandbox::read(plugin));
    EXPECT_TRUE(refused(redop_load_plugin(twin.c_str()), REDOP_INVALID,
                        "\"rms\", which is already registered"));
}

TEST_F(Plugin, WhatIsNotOneOfOursIsRefused) {
    EXPECT_TRUE(
        refused(redop_load_plugin((sandbox::build_dir / "tests/lib/libfuture_plugin.so").c_str()),
                REDOP_UNSUPPORTED, "libfuture_plugin.so has ABI 2"));
    EXPECT_TRUE(refused(redop_load_plugin("libm.so.6"), REDOP_INVALID, "not a redop plugin"));
    EXPECT_TRUE(holds(use_bare("REDOP_PLUGINS=/no/such.so", {"cpu", "sum", "1"}),
                      "REDOP_PLUGINS: cannot load the plugin /no/such.so"));
}

TEST_F(Plugin, CarriesTheHeadersOfItsOpsAndIsNotLoadedStale) {
    sandbox::Folder folder;
    const std::string unit = folder.path() / "unit.c", built = folder.path() / "ops.so",
                      op = folder.write(
                          "scaled.c",
                          "#include \"k.h\"\nT combine(T a, T b) { return a + K * b; }");
    auto build = [&](const std::string &factor) {
        folder.write("k.h", "#define K " + factor);
        std::filesystem::remove(built);
        for (const std::vector<std::string> &command :
             {std::vector<std::string>{sandbox::build_dir / "bin/redop-compile", "--plugin", unit,
                                       "--types", "f32", op},
              {"cc", "-shared", "-fPIC", "-I", sandbox::source_dir / "include", unit, "-o",
               built}}) {
            auto made = sandbox::run(command);
            EXPECT_EQ(made.status, 0) << made.output;
        }
        std::filesystem::remove(folder.path() / "k.h");
    };
    build("2");
    EXPECT_TRUE(
        holds(use_bare("REDOP_PLUGINS=" + built, {"cpu", "scaled", "1", "10"}), "result=21 "));
    ASSERT_OK(redop_load_plugin(built.c_str()));
    build("3");
    EXPECT_TRUE(refused(redop_load_plugin(built.c_str()), REDOP_INVALID, "has changed"));
}

// redop 0.1.0 made released/plugin-x86_64.so from the two files beside it, for f32 on the CPU.
class ReleasedPlugin : public testing::Test {
protected:
    const std::filesystem::path folder = sandbox::source_dir / "tests/ops/released";
    const std::string setting = "REDOP_PLUGINS=" + (folder / "plugin-x86_64.so").string();
    sandbox::Folder cache;

    void SetUp() override {
#ifndef __x86_64__
        GTEST_SKIP() << "the plugin is for x86-64";
#endif
    }

    std::string use(const std::string &compiler, const std::vector<std::string> &arguments) const {
        return use_op({setting, "REDOP_CACHE_DIR=" + cache.path().string(), compiler}, arguments);
    }
};

TEST_F(ReleasedPlugin, GivesTheBitsOfItsSourceCompiledToday) {
    ASSERT_OK(redop_load_plugin((folder / "plugin-x86_64.so").c_str()));
    ASSERT_OK(redop_register_file("everyday_today", (folder / "everyday.utf16").c_str()));
    const auto sources = samples::sources({"sum", REDOP_F32}, 3, 20000, 1);
    auto fold = [&](const char *name) {
        return samples::fold_on_host(samples::create({name, REDOP_F32}).get(), sources);
    };
    sandbox::Setting empty_cache("REDOP_CACHE_DIR", cache.path());
    oracle::Bytes released;
    {
        sandbox::Setting no_compiler("REDOP_CC", "/no/such/cc"); // so only its own form can run
        released = fold("everyday");
    }
    EXPECT_TRUE(fold("everyday_today") == released);
}

TEST_F(ReleasedPlugin, DoesNotRunAFormThatIsKnownToBeWrong) {
    const std::vector<std::string> total = {"cpu", "total", "-1.5", "2.5", "-0.25"};
    EXPECT_TRUE(holds(use(no_compilers[0], total), "needs a C compiler"));
    EXPECT_TRUE(holds(use("REDOP_CC=cc", total), "result=4.25 "));
}

using GpuPlugin = Plugin;

TEST_F(GpuPlugin, RunsWithNoCompiler) {
    device_t device;
    ASSERT_OK(device_open(&device, 0));
    if (device.sm != 90)
        GTEST_SKIP() << "the test's plugin is built for sm_90";
    EXPECT_TRUE(holds(use_bare("REDOP_PLUGINS=" + plugin, {"gpu", "rms", "-3"}), "result=3 "));
}

TEST_F(GpuPlugin, BuiltInKernelsCanBePrecompiled) {
    device_t device;
    ASSERT_OK(device_open(&device, 0));
    sandbox::Folder precompiled;
    auto made = sandbox::run({sandbox::build_dir / "bin/redop-compile", "--cache",
                              precompiled.path(), "--types", "f32", "--ranks", "2",
                              "--architectures", std::to_string(device.sm), "avg"});
    ASSERT_EQ(made.status, 0) << made.output;
    EXPECT_TRUE(holds(
        use_bare("REDOP_PRECOMPILED_DIR=" + precompiled.path().string(), {"gpu", "avg", "1", "2"}),
        "result=1.5 "));
}

} // namespace
