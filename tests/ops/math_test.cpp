// <redop/math.h> inside an op, on every float type, against long double.
#include <cmath>

#include "ops/helpers.h"

using oracle::Bytes;

namespace {

struct Function {
    const char *call; // of x and y
    long double (*exact)(long double, long double);
    int ulps; // in the type that it computes in; 0: correctly rounded
};

#define OF(expression)                                                                             \
    []([[maybe_unused]] long double x, [[maybe_unused]] long double y) -> long double {            \
        return expression;                                                                         \
    }
const Function functions[] = {
    {"redop_isnan(x) ? y : x", OF(std::isnan(x) ? y : x), 0},
    {"redop_abs(x)", OF(std::fabs(x)), 0},
    {"redop_copysign(x, y)", OF(std::copysign(x, y)), 0},
    {"redop_min(x, y)",
     OF(x == y && std::signbit(y) ? y
        : x == y                  ? x
                                  : std::fmin(x, y)),
     0},
    {"redop_max(x, y)",
     OF(x == y && std::signbit(x) ? y
        : x == y                  ? x
                                  : std::fmax(x, y)),
     0},
    {"redop_recip(x)", OF(1 / x), 1},
    {"redop_sqrt(x)", OF(std::sqrt(x)), 1},
    {"redop_pow(x, y)", OF(std::pow(x, y)), 5},
    {"redop_exp(x)", OF(std::exp(x)), 3},
    {"redop_log(x)", OF(std::log(x)), 3},
    {"redop_log1p(x)", OF(std::log1p(x)), 3},
    {"redop_sin(x)", OF(std::sin(x)), 3},
    {"redop_cos(x)", OF(std::cos(x)), 3},
    {"redop_tanh(x)", OF(std::tanh(x)), 3},
    {"redop_erf(x)", OF(std::erf(x)), 3},
    {"redop_normcdf(x)", OF(std::erfc(-x / std::sqrt(2.0L)) / 2), 6},
};

// The fields are stored_t, so 16-bit floats reach the functions as themselves.
const char *register_once() {
    static const char *name = [] {
        std::string source =
            "typedef struct { stored_t x, y; } in_t;\n"
            "typedef struct { stored_t of[16]; } out_t;\n"
            "in_t combine(in_t a, in_t b) { return a; }\n"
            "out_t finish(in_t a) { stored_t x = a.x, y = a.y; out_t r; int i = 0;\n";
        for (const Function &function : functions)
            source += std::string("r.of[i++] = ") + function.call + ";\n";
        EXPECT_OK(redop_register_source("every_function", (source + "return r; }").c_str()));
        return "every_function";
    }();
    return name;
}

void check(const std::function<Bytes(redop_t, const Bytes &)> &fold) {
    for (redop_type_t type : {REDOP_F16, REDOP_BF16, REDOP_F32, REDOP_F64}) {
        size_t size = oracle::size_of(type);
        std::vector<long double> values;
        const long double points[] = {0,      -0.0L, 1,     -1,  0.3L,     -0.7L,     2,  3.5L,
                                      -5.25L, 9,     1e-3L, 100, INFINITY, -INFINITY, NAN};
        for (long double x : points)
            for (long double y : points)
                values.insert(values.end(), {x, y});
        Bytes input = oracle::encode_all(type, values);
        Bytes output = fold(samples::create({register_once(), type}).get(), input);
        for (size_t i = 0; i < output.size() / size; i++) {
            const Function &function = functions[i % 16];
            long double x = oracle::decode(type, &input[i / 16 * 2 * size]),
                        y = oracle::decode(type, &input[(i / 16 * 2 + 1) * size]);
            long double exact = function.exact(x, y), got = oracle::decode(type, &output[i * size]);
            long double slack = std::isfinite(exact) ? function.ulps * std::fabs(exact) *
                                                           (type == REDOP_F64 ? 0x1p-52L : 0x1p-23L)
                                                     : 0;
            auto rounded = [&](long double v) {
                return oracle::decode(type, oracle::encode(type, v).data());
            };
            bool good = std::isnan(exact)
                            ? std::isnan(got)
                            : rounded(exact - slack) <= got && got <= rounded(exact + slack) &&
                                  (function.ulps || std::signbit(got) == std::signbit(exact));
            EXPECT_TRUE(good) << function.call << " on " << redop_type_name(type) << " " << x
                              << ", " << y << " gave " << got;
        }
    }
}

TEST(Math, OnTheCpu) {
    check([](redop_t op, const Bytes &input) { return samples::fold_on_host(op, {input}); });
}

TEST(Math, MinAndMaxTakeIntegers) {
    ASSERT_OK(redop_register_source(
        "spread", "T combine(T a, T b) { return redop_max(a, b) / 2 - redop_min(a, b); }"));
    for (auto [type, a, b, wanted] :
         {std::tuple{REDOP_I8, -7.0L, 40.0L, 27.0L}, {REDOP_U64, 0x1p63L, 2.0L, 0x1p62L - 2}})
        EXPECT_EQ(samples::fold_on_host(samples::create({"spread", type}).get(),
                                        {oracle::encode(type, a), oracle::encode(type, b)}),
                  oracle::encode(type, wanted));
}

TEST(Math, CompilesForTheGpu) {
    SKIP_WITHOUT_NVRTC();
    EXPECT_OK(redop_precompile(register_once(), REDOP_BF16, 0, 75, 1));
}

TEST(GpuMath, OnTheGpu) { check(fold_on_gpu); }

} // namespace
