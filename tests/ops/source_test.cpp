// Users' source: what is taken, and what is said of the rest, by both compilers.
#include <sys/stat.h>

#include <atomic>
#include <cmath>

#include "ops/helpers.h"

extern "C" {
#include "cuda/dialect.h"
}

using samples::refused;

namespace {

std::string fresh_name() {
    static std::atomic<int> count;
    return "source" + std::to_string(count++);
}

std::string register_text(const std::string &text) {
    std::string name = fresh_name();
    EXPECT_OK(redop_register_source(name.c_str(), text.c_str()));
    return name;
}

long double fold(const std::string &name, redop_type_t type,
                 const std::vector<long double> &values) {
    std::vector<oracle::Bytes> sources;
    sources.reserve(values.size());
    for (long double value : values)
        sources.push_back(oracle::encode(type, value));
    return oracle::decode(
        type, samples::fold_on_host(samples::create({name, type}).get(), sources).data());
}

void expect_both_refuse(const std::string &name, const std::vector<std::string> &words) {
    for (int sm : {0, 90}) {
        if (sm && !has_nvrtc())
            continue;
        redop_status_t status = redop_precompile(name.c_str(), REDOP_F32, 0, sm, 1);
        for (const std::string &word : words)
            EXPECT_TRUE(refused(status, REDOP_COMPILE, word)) << "sm " << sm;
    }
}

TEST(Source, OneFileServesManyTypes) {
    std::string name = register_text("#if REDOP_IS_INTEGER\n"
                                     "T prepare(T x, int rank) { return x << rank; }\n"
                                     "#endif\n"
                                     "T combine(T a, T b) { return a - b; }\n");
    EXPECT_EQ(fold(name, REDOP_I8, {100, 3, 2}), 86);
    EXPECT_EQ(fold(name, REDOP_U64, {1, 1}), 0x1p64L - 1);
    EXPECT_EQ(fold(name, REDOP_BF16, {256, -1, -1}), 258);
    EXPECT_EQ(fold(name, REDOP_E4M3, {448, -448, 448}), 448);
    EXPECT_EQ(fold(name, REDOP_F64, {1, 0x1p-53L}), 1 - 0x1p-53L);
}

TEST(Source, OrdinaryCCompilesForBoth) {
    std::string name = register_text(R"(
#include <math.h>
#include <stdint.h>
#include <float.h>
#define PAIR(x) (acc_t){x, 1}
struct pair { double sum; int64_t count; };
typedef struct pair acc_t;
static const float weights[2] = {1, 2};
static T min(T a, T b) { return a < b ? a : b; }
inline int twice(int I) { return 2 * I; }
acc_t prepare(const T x) { if (isnan(x)) { return (struct pair){.sum = 0, .count = 0}; } return PAIR(min(x, FLT_MAX)); }
acc_t combine(acc_t a, acc_t b) { int finish = 1; acc_t c = {a.sum + b.sum, a.count + b.count * finish}; return c; }
T finish(acc_t a) { return a.count ? fabs(a.sum) * weights[a.count % 2] / twice(a.count) : NAN; }
)");
    EXPECT_EQ(fold(name, REDOP_F32, {-1, NAN, -5}), 1.5);
    if (has_nvrtc()) {
        EXPECT_OK(redop_precompile(name.c_str(), REDOP_F32, 0, 75, 1));
    }
}

TEST(Source, CompoundLiteralsAreRespeltAndNothingElse) {
    std::string text = "if (x) { return (T){1}; } f(void) { g((struct s) {2}, \"(T){\"); } // (T){";
    respell_compound_literals(text.data());
    EXPECT_EQ(text, "if (x) { return  T {1}; } f(void) { g(        s  {2}, \"(T){\"); } // (T){");
}

TEST(Source, AnErrorNamesTheUsersFileAndLine) {
    sandbox::Folder folder;
    std::string path = folder.write(
        "my op.c", "\r\n// comment\r\nT combine(T a, T b) { return a + missing; }\r\n");
    ASSERT_OK(redop_register_file("broken", path.c_str()));
    redop_t op;
    EXPECT_TRUE(refused(redop_create(&op, "broken", REDOP_F32, nullptr), REDOP_COMPILE, "missing"));
    // In the words of the C compiler, or of NVRTC, which is asked first where there is a GPU.
    EXPECT_TRUE(refused(REDOP_COMPILE, REDOP_COMPILE, path + ":3:") ||
                refused(REDOP_COMPILE, REDOP_COMPILE, path + "(3)"))
        << redop_last_error();
    EXPECT_TRUE(refused(redop_precompile("broken", REDOP_F32, 0, 0, 1), REDOP_COMPILE, path));
    if (has_nvrtc()) {
        EXPECT_TRUE(
            refused(redop_precompile("broken", REDOP_F32, 0, 90, 1), REDOP_COMPILE, path + "(3)"));
    }
}

TEST(Source, WhatBreaksTheContractIsRefusedByName) {
    const std::string keep_first = "in_t combine(in_t a, in_t b) { return a; }",
                      sum = "T combine(T a, T b) { return a + b; }";
    const std::pair<std::string, std::string> cases[] = {
        {"T reduce(T a, T b) { return a; }", "an op needs acc_t combine"},
        {"", "an op needs acc_t combine"},
        {"double combine(double a, double b) { return a + b; }", "an op needs acc_t combine"},
        {"T combine(T a, T b) { a + b; }", "return"},
        {"typedef struct { char c[257]; } in_t;" + keep_first, "larger than 256 bytes"},
        {"typedef struct { char c[300]; } args_t;" + sum, "args_t or state_t is larger"},
        {"typedef T in_t;" + keep_first, "in_t must be a struct"},
        {"T prepare(T x, float rank) { return x; }" + sum, "prepare must be"},
        {"int finish(T a) { return a; }" + sum, "finish must be"},
        {"T half(T a) { return a / 2; }\nT (*const finish)(T) = half;" + sum, "finish"},
        {"T combine(T a, T b) { return erfinv(a) + b; }", "erfinv"},
        {"T combine(T a, T b) { return sqrtl(a) + b; }", "sqrtl"},
        {"T combine(T a, T b) { return rand() + b; }", "rand"},
        {"static const third = 0.3;" + sum, "int"},
        {"T combine(T a, T b) { long double c = a; return c + b; }", "no long double"},
        {"T combine(T a, T b) { return a − b; }",
         ":1: the code has an @ or a character beyond ASCII"},
        {"#include <complex.h>\n" + sum, "cannot include \"complex.h\""},
        {"#include \"/no/such.h\"\n" + sum, "No such file"},
        {"#define H \"own.h\"\n#include H\n" + sum, "cannot include"},
    };
    sandbox::in_parallel(std::size(cases), [&](size_t i) {
        std::string name = register_text(cases[i].first);
        expect_both_refuse(name, {cases[i].second, "op \"" + name + '"'});
    });
}

TEST(Source, AFunctionThatWouldBeIgnoredIsRefused) {
    const std::pair<std::string, std::string> cases[] = {
        {"T finalize(T s, int n) { return s / n; }",
         ":2: nothing calls finalize; did you mean finish?"},
        {"REDOP_FN T Finish(T s) { return -s; }", "did you mean finish?"},
        {"static T finsh(T s);\nstatic T finsh(T s) { return -s; }", ":3: nothing calls finsh"},
        {"static T my_postprocess(T s) { return -s; }", "did you mean finish?"},
        {"static T mean(T s, int n) { return s / n; }", "did you mean finish?"},
        {"static T perpare(T x) { return x * x; }", "did you mean prepare?"},
        {"static T weigh(T x, int rank) { return x * rank; }", "did you mean prepare?"},
        {"T square(T x) { return x * x; } // square", "did you mean prepare or finish?"},
        {"#if REDOP_IS_INTEGER\nT finish(T s) { return s; }\n#else\nT finalise(T s) { return -s; "
         "}\n#endif",
         "did you mean finish?"},
        {"#define finish(s, n) ((s) / (n))", "finish is a macro"},
        {"static T half(T s) { return s / 2; }\n#define finish half", "finish is a macro"},
        {"#define out_t double", "make it a typedef"},
    };
    for (const auto &[text, words] : cases) {
        std::string name = register_text("T combine(T a, T b) { return a + b; }\n" + text);
        redop_t op;
        EXPECT_TRUE(
            refused(redop_create(&op, name.c_str(), REDOP_F32, nullptr), REDOP_COMPILE, words))
            << text;
    }
}

void expect_both_take(const std::string &name) {
    if (has_nvrtc()) {
        EXPECT_OK(redop_precompile(name.c_str(), REDOP_F32, 0, 90, 1));
    }
}

TEST(Source, SpareHelpersAndNamesFromTheLibraryAreTaken) {
    std::string name = register_text(R"(
#include <assert.h>
#include <stdio.h>
#include <tgmath.h>
#include "stdint.h"
#define max(a, b) ((a) > (b) ? (a) : (b))
#define combine builtin_combine
#include <redop/ops/prod.h>
#undef combine
typedef struct { T min, exp; unsigned low : 3; } packed;
static const T bounds[] = {-FLT_MAX, M_PI_2, FLT_TRUE_MIN}, y1_of_none = 0;
static T spare(T x) { return x; }
static T keep_finite(T x) { return isfinite(x) ? x : 0; }
bool is_big(T x) { return x > 9; }
T clamp(T x, T low, T high) { return fmin(fmax(x, low), high); }
T on_integers(T x) { return x + 1; }
static T round(T x) { return 100 * x; }
static float rsqrtf(float x) { return x; }
static T apply(float (*f)(float), double (*g)(double), T x) { return g(f(x)); }
#if REDOP_IS_INTEGER
T prepare(T x) { return on_integers(x); }
#endif
T combine(T a, T b) {
    register packed p = {a, b, 4};
    T fmin = min(p.min, 5), y0 = max(fmin, bounds[p.low % 2]) + sqrt(p.low) + offsetof(packed, exp);
    assert(p.low == UINT64_C(4));
    return builtin_combine(round(y0), rsqrtf(apply(fabsf, sqrt, p.exp)));
}
)");
    EXPECT_EQ(fold(name, REDOP_F32, {1, -9}), 2100);
    expect_both_take(name);
}

TEST(Source, CodeThatIsNotCompiledTakesNoNameAndIsNotRefused) {
    const std::string branches = R"(#if REDOP_IS_INTEGER
#define fmax(a, b) redop_max(a, b)
static T abs(T x) { return x < 0 ? -x : x; }
#elif 1
#ifndef fmin
#define fmin(a, b) 1000
#endif
#else
static T sqrt(T x) { return x; }
#endif
#if 0 // as it once was
#define finish(s) (s)
#ifdef OLD
long double wide(long double x) { return x; }
#endif
T finalize(T s, int n) { return s / n; }
#endif
)";
    std::string name = register_text(
        branches + "T combine(T a, T b) { return fmax(a, b) + abs(a) + sqrt(b) + fmin(a, b); }");
    EXPECT_EQ(fold(name, REDOP_F32, {-1.5, 4}), 1007.5);
    expect_both_take(name);

    const std::pair<std::string, const char *> faults[] = {
        {"T combine(T a, T b) { return missing; }", ":18:"},
        {"#if 0\n#else\nT combine(T a, T b) { return a; }\nT finalise(T s) { return s; }\n#endif",
         ":21: nothing calls finalise"}};
    for (const auto &[text, words] : faults)
        EXPECT_TRUE(
            refused(redop_precompile(register_text(branches + text).c_str(), REDOP_F32, 0, 0, 1),
                    REDOP_COMPILE, words));
}

TEST(Source, AnOpsMacrosEndWithIt) {
    std::string name = register_text(R"(
#define k 2
#define p 3
#define min 5
#define state 7
#ifndef NULL
#define NULL 0
#endif
T combine(T a, T b) { return a * k * p + b * min * state; }
)");
    EXPECT_EQ(fold(name, REDOP_F32, {1, 10}), 356);
    expect_both_take(name);
}

TEST(Source, OneLineOpsMeanWhatTheySay) {
    const std::string sum = "T combine(T a, T b) { return a + b; }\n";
    const std::tuple<std::string, std::vector<long double>, float> cases[] = {
        {"T prepare(T x) { return abs(x); }", {-1.5, 2.5, -0.25}, 4.25},
        {"T finish(T s) { return fmax(s, 0) * 3 / 7; }", {0.1F, 0}, double{0.1F} * 3 / 7},
        {"T finish(T s, int n) { return s / sqrt(n); }", {1, 2, 4}, 7 / std::sqrt(3.0)},
    };
    sandbox::in_parallel(std::size(cases), [&](size_t i) {
        const auto &[text, values, wanted] = cases[i];
        std::string name = register_text(sum + text);
        EXPECT_EQ(fold(name, REDOP_F32, values), wanted) << text;
        expect_both_take(name);
    });
}

TEST(Source, WhatCAndCudaReadDifferentlyMeansOneThing) {
    const std::pair<std::string, double> cases[] = {
        {R"(typedef enum { LOW, HIGH = 0x1, } side;
            enum flag { OFF, ON };
            enum wide { TOP = 0x80000000 };
            typedef struct { enum flag on : 1; } flags;
            static_assert(sizeof(side) == 4 && sizeof(enum wide) == 4, "the layout is kept");
            T prepare(T x) {
                side s = x > 0 ? HIGH : LOW;
                flags f = {ON};
                auto magnitude = x * (2 * s - 1);
                return f.on == ON ? magnitude : 0;
            })",
         4.25},
        {R"(static T fabs(T x) { return x + 7; }
            static T sqrt(T x) { return x > 0 ? redop_sqrt(10 * x) : 0; }
            float expf(float x) { return 10 + x; }
            void sincos(T x, T *s, T *c) { *s = sin(x), *c = cos(x); }
            T prepare(T x) {
                T log = 1, s, c;
                sincos(x - x, &s, &c);
                return fabs(s) + c + sqrt(x) + expf(s) * exp((float)s) + redop_log(log);
            })",
         59},
        {"#pragma pack(1)\ntypedef struct { char c; T x; } unpadded;\n"
         "T prepare(T x) { return x + sizeof(unpadded); }",
         27.75},
    };
    sandbox::in_parallel(std::size(cases), [&](size_t i) {
        std::string name = register_text(cases[i].first + "T combine(T a, T b) { return a + b; }");
        EXPECT_EQ(fold(name, REDOP_F64, {-1.5, 2.5, -0.25}), cases[i].second) << cases[i].first;
        expect_both_take(name);
    });
}

TEST(Source, HeadersAreFoundBesideTheFileAndKeepTheirLines) {
    sandbox::Folder folder;
    folder.write("été/a.h",
                 "\xef\xbb\xbf#pragma once\r\n#include \"b.h\"\r\nT one(T x) { return x; }");
    folder.write("été/b.h", "#ifndef B\n#define B 2\n#include \"a.h\"\n#endif // B");
    const std::string top =
        "#include \"été/a.h\" // twice\n  #  include \"été/a.h\"\n"
        "/*\n#include \"commented.h\" */\n#if 0\n#include \"absent.h\"\n#endif\n";
    auto registered = [&](const std::string &text) {
        std::string name = fresh_name();
        EXPECT_OK(redop_register_file(name.c_str(), folder.write(name + ".c", text).c_str()));
        return name;
    };
    std::string name = registered(top + "T combine(T a, T b) { return one(a) + B * b; }");
    EXPECT_EQ(fold(name, REDOP_F32, {1, 10}), 21);
    expect_both_take(name);

    name = registered("#include \"été/a.h\"\n\nT combine(T a, T b) { return missing; }");
    EXPECT_TRUE(refused(redop_precompile(name.c_str(), REDOP_F32, 0, 0, 1), REDOP_COMPILE,
                        folder.path() / (name + ".c:3:")));
    folder.write("endless.h", "#include \"endless.h\"");
    expect_both_refuse(registered("#include \"endless.h\""), {"it includes itself"});
}

TEST(Source, BadNamesAndFilesAreRefused) {
    sandbox::Folder folder;
    const std::string huge((1 << 20) + 1, ' '), pipe = folder.path() / "pipe";
    ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
    EXPECT_TRUE(
        refused(redop_register_source("sum", ""), REDOP_INVALID, "\"sum\" is already registered"));
    EXPECT_TRUE(
        refused(redop_register_source("two words", ""), REDOP_INVALID, "cannot name an op"));
    EXPECT_TRUE(refused(redop_register_source("x", nullptr), REDOP_INVALID, "NULL"));
    EXPECT_TRUE(
        refused(redop_register_source("x", huge.c_str()), REDOP_INVALID, "larger than 1 MiB"));
    const std::pair<std::string, const char *> files[] = {
        {folder.write("huge.c", huge), "larger than 1 MiB"},
        {folder.path() / "absent.c", "No such file"},
        {folder.path(), "directory"},
        {pipe, "not a regular file"},
        {folder.write("cut.c", {"\xff\xfeT\0;", 5}), "UTF-16"},
        {folder.write("binary.c", {"\x7f"
                                   "ELF\0",
                                   5}),
         "zero byte"}};
    for (const auto &[path, words] : files)
        EXPECT_TRUE(refused(redop_register_file("x", path.c_str()), REDOP_INVALID, words));
}

TEST(Source, FilesWorkAsEditorsSaveThem) {
    const std::string op =
        "#define JOIN(a, b) \\\n  (a - 2 * b)\n// note\nT combine(T a, T b) { return JOIN(a, b); }";
    auto with_endings = [&](const std::string &ending, const std::string &padding) {
        std::string text;
        for (char c : op)
            text += c == '\n' ? ending : c + padding;
        return text;
    };
    const std::string zero(1, '\0');
    const std::pair<std::string, std::string> files[] = {
        {"crlf.c", with_endings("\r\n", "")},
        {"cr.c", with_endings("\r", "")},
        {"bom.c", "\xef\xbb\xbf" + op},
        {"utf16.c", "\xff\xfe" + with_endings("\r" + zero + "\n" + zero, zero)},
        {"utf16be.c", "\xfe\xff" + zero + with_endings("\n" + zero, zero) + " "},
        {"comments.c", "/* Größe 平均 à \xe9 */\n\xc2\xa0" + op + " // voilà"},
        {"it's \"my\" ops $(x) `y`\\/été;.c", op}};
    sandbox::Folder folder;
    sandbox::in_parallel(std::size(files), [&](size_t i) {
        std::string name = fresh_name(), path = folder.write(files[i].first, files[i].second);
        sandbox::Folder cache; // or the first to compile would answer for all
        EXPECT_TRUE(
            holds(use_op({"REDOP_CACHE_DIR=" + cache.path().string()}, {"cpu", path, "10", "3"}),
                  "result=4 "))
            << path;
        ASSERT_OK(redop_register_file(name.c_str(), path.c_str()));
        EXPECT_OK(has_nvrtc() && i >= 5 ? redop_precompile(name.c_str(), REDOP_F32, 0, 90, 1)
                                        : REDOP_OK);
    });
}

TEST(Source, AFileCanWidenTheAttentionMerge) {
    std::string name =
        register_text("#define REDOP_ATTENTION_WIDTH 64\n#include <redop/ops/attention_merge.h>\n");
    EXPECT_EQ(samples::info_of(samples::create({name, REDOP_BF16}).get()).input_size, 64U * 2 + 4);
}

} // namespace
