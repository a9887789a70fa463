// The cache, as separate processes see it.
#include <sys/wait.h>
#include <unistd.h>

#include "ops/helpers.h"

namespace fs = std::filesystem;

namespace {

const char difference[] = "T combine(T a, T b) { return a - b; }";

class Cache : public testing::Test {
protected:
    sandbox::Folder folder;
    std::string cache = folder.path() / "deep/cache", op = folder.write("op.c", difference);

    std::string use(const char *where = "cpu", std::vector<std::string> settings = {}) const {
        settings.push_back("REDOP_CACHE_DIR=" + cache);
        return use_op(settings, {where, op, "10", "3"});
    }

    static bool compiled(const std::string &output) {
        EXPECT_TRUE(holds(output, "result=7 "));
        return holds(output, "compiling");
    }

    void check_edited_header(const char *where) {
        std::string header = folder.path() / "factor.h";
        for (const std::string &spelling : {'"' + header + '"', '<' + header + '>'}) {
            folder.write("op.c",
                         "#include " + spelling + "\nT combine(T a, T b) { return a - K * b; }");
            folder.write("factor.h", "#define K 1");
            EXPECT_TRUE(holds(use(where), "result=7 "));
            folder.write("factor.h", "#define K 2");
            EXPECT_TRUE(holds(use(where), "result=4 "));
        }
    }

    static double milliseconds(const std::string &output) {
        return std::stod(output.substr(output.find("ms=") + 3));
    }
};

TEST_F(Cache, IsPrivateAndServesTheNextRun) {
    EXPECT_TRUE(compiled(use()));
    EXPECT_FALSE(compiled(use()));
    EXPECT_FALSE(compiled(use("cpu", {no_compilers[0], no_compilers[1]})));
    EXPECT_EQ(fs::status(cache).permissions(), fs::perms::owner_all);
}

TEST_F(Cache, NoticesAnEditedSource) {
    EXPECT_TRUE(compiled(use()));
    folder.write("op.c", "T combine(T a, T b) { return a * b; }");
    EXPECT_TRUE(holds(use(), "result=30 "));
}

TEST_F(Cache, NoticesAnEditedHeader) { check_edited_header("cpu"); }

// A daemon closes every descriptor, and their numbers then come round again.
TEST_F(Cache, ClosedDescriptorsDoNotBringBackAnotherOp) {
    const char *const sources[] = {difference, "T combine(T a, T b) { return a * b; }"};
    auto use_both = [&] {
        for (int i = 0; i < 2; i++) {
            std::string name = "after_closing" + std::to_string(i);
            close_range(3, ~0U, 0);
            redop_register_source(name.c_str(), sources[i]);
            auto result = samples::fold_on_host(
                samples::create({name, REDOP_I32}).get(),
                {oracle::encode(REDOP_I32, 10), oracle::encode(REDOP_I32, 3)});
            if (result != oracle::encode(REDOP_I32, i ? 30 : 7))
                return 1;
        }
        return 0;
    };
    sandbox::Setting only_cpu("CUDA_VISIBLE_DEVICES", "");
    pid_t child = fork();
    if (child == 0)
        _exit(use_both());
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

TEST_F(Cache, SurvivesEightRacingRanks) {
    sandbox::in_parallel(
        8, [&](size_t) { compiled(use()); }, 8);
    EXPECT_FALSE(compiled(use()));
    for (const auto &entry : fs::directory_iterator(cache))
        EXPECT_NE(entry.path().filename().string()[0], '.') << "a draft or a lock was left";
}

TEST_F(Cache, RebuildsADamagedEntry) {
    EXPECT_TRUE(compiled(use()));
    for (bool emptied : {false, true}) {
        for (const auto &entry : fs::directory_iterator(cache))
            fs::resize_file(entry, emptied ? 0 : entry.file_size() / 2);
        EXPECT_TRUE(compiled(use()));
        EXPECT_FALSE(compiled(use()));
    }
}

TEST_F(Cache, IsNotTrustedIfOthersCanWriteToIt) {
    EXPECT_TRUE(compiled(use()));
    fs::permissions(cache, fs::perms::all);
    std::string output = use();
    EXPECT_TRUE(compiled(output));
    EXPECT_TRUE(holds(output, "others can write"));
}

TEST_F(Cache, IsNotNeeded) {
    cache = op + "/under-a-file";
    EXPECT_TRUE(compiled(use()));
}

TEST_F(Cache, WithNoCompilerTheErrorSaysWhatToDo) {
    EXPECT_TRUE(holds(use("cpu", {no_compilers[0]}), "needs a C compiler"));
}

using GpuCache = Cache;

TEST_F(GpuCache, FirstUseIsQuickAndNeedsNoCCompiler) {
    std::string cold = use("gpu", {no_compilers[0], "CUDA_CACHE_DISABLE=1"}),
                warm = use("gpu", {no_compilers[0]});
    EXPECT_TRUE(compiled(cold));
    EXPECT_FALSE(compiled(warm));
    printf("first use: %.0f ms cold, %.1f ms warm\n", milliseconds(cold), milliseconds(warm));
    EXPECT_LT(milliseconds(warm), milliseconds(cold));
}

TEST_F(GpuCache, NoticesAnEditedHeader) { check_edited_header("gpu"); }

TEST_F(GpuCache, WithoutNvrtcTheErrorSaysSo) {
    EXPECT_TRUE(holds(use("gpu", {no_compilers[1]}), "NVRTC"));
}

} // namespace
