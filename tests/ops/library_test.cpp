// The library of op files, function by function, against long double and between the processors.
#include <redop/detail/op_functions.h>

#include <cfloat>
#include <climits>
#include <cmath>
#include <random>

#include "ops/helpers.h"

using oracle::Bytes;

namespace {

using Real = long double;

struct Point {
    Real x, y, z;
    int k;
    bool f64;

    Real least_normal() const { return f64 ? DBL_MIN : FLT_MIN; }
};

// std::lgamma writes a global, and the tests run in threads.
Real log_gamma(Real x) {
    int sign;
    return lgammal_r(x, &sign);
}

enum Result { OF_T, DOUBLE, INT, LONG };

struct Function {
    const char *call; // of the Ts x, y and z and the int k; w and i are for results
    Result result;
    int ulps; // 0: every bit is fixed. Below 0: in units of 2^-20, not relative to the result
    Real (*exact)(const Point &);
};

Real negative(Real x) { return !std::isnan(x) && std::signbit(x); }
Real least(Real x, Real y) { return x == y ? (std::signbit(x) ? x : y) : std::fmin(x, y); }
Real greatest(Real x, Real y) { return -least(-x, -y); }
Real saturated(Real x) {
    return std::isnan(x) ? LONG_MIN : std::clamp<Real>(x, LONG_MIN, LONG_MAX);
}

Real classified(const Point &p) {
    int kind = std::fpclassify(p.x);
    return kind == FP_NORMAL && std::fabs(p.x) < p.least_normal() ? FP_SUBNORMAL : kind;
}

Real exponent_of(Real x) {
    int power = 0;
    std::frexp(x, &power);
    return std::isfinite(x) ? power : 0;
}

Real quotient_of(Real x, Real y) {
    int quotient = 0;
    return std::isnan(std::remquo(x, y, &quotient)) ? 0 : quotient % 8;
}

// In the type itself, where rounding a long double would round twice.
#define IN_T(call)                                                                                 \
    [](const Point &p) -> Real {                                                                   \
        auto with = [&](auto x) -> Real {                                                          \
            [[maybe_unused]] decltype(x) y = p.y, z = p.z;                                         \
            return call;                                                                           \
        };                                                                                         \
        return p.f64 ? with(double(p.x)) : with(float(p.x));                                       \
    }
#define OF(expression)                                                                             \
    [](const Point &p) -> Real {                                                                   \
        [[maybe_unused]] Real x = p.x, y = p.y;                                                    \
        return expression;                                                                         \
    }
#define UNARY(name, ulps)                                                                          \
    { #name "(x)", OF_T, ulps, OF(name##l(x)) }
#define BINARY(name, ulps)                                                                         \
    { #name "(x, y)", OF_T, ulps, OF(name##l(x, y)) }
#define TEST_OF_TWO(name)                                                                          \
    { #name "(x, y)", INT, 0, OF(std::name(x, y)) }

// clang-format off
const Function functions[] = {
    UNARY(fabs, 0), UNARY(logb, 0), UNARY(ceil, 0), UNARY(floor, 0), UNARY(trunc, 0),
    UNARY(round, 0), UNARY(rint, 0), UNARY(nearbyint, 0), BINARY(fmod, 0), BINARY(remainder, 0),
    {"sqrt(x)", OF_T, 0, IN_T(std::sqrt(x))},
    {"rsqrt(x)", OF_T, 0, IN_T(1 / std::sqrt(x))},
    {"fdim(x, y)", OF_T, 0, IN_T(std::fdim(x, y))},
    {"nextafter(x, y)", OF_T, 0, IN_T(std::nextafter(x, y))},
    {"fma(x, y, z)", OF_T, 0, IN_T(std::fma(x, y, z))},
    {"abs(x)", OF_T, 0, OF(std::fabs(x))},
    {"fmin(x, y)", OF_T, 0, OF(least(x, y))},
    {"fmax(x, y)", OF_T, 0, OF(greatest(x, y))},
    {"min(x, y)", OF_T, 0, OF(least(x, y))},
    {"max(x, y)", OF_T, 0, OF(greatest(x, y))},
    {"copysign(x, y)", OF_T, 0, OF(std::copysign(x, negative(y) ? -1 : 1))},
    {"copysign(z, x - y)", OF_T, 0, IN_T(std::copysign(z, negative(x - y) ? -1 : 1))},
    {"ldexp(x, k)", OF_T, 0, OF(std::ldexp(x, p.k))},
    {"scalbn(x, k)", OF_T, 0, OF(std::ldexp(x, p.k))},
    {"scalbln(x, k * 4294967296)", OF_T, 0, OF(std::scalbln(x, p.k * 4294967296))},
    {"frexp(x, &i)", OF_T, 0, OF(std::isfinite(x) ? std::ldexp(x, -exponent_of(x)) : x)},
    {"(frexp(x, &i), i)", INT, 0, OF(exponent_of(x))},
    {"modf(x, &w)", OF_T, 0, OF(std::modf(x, &y))},
    {"(modf(x, &w), w)", OF_T, 0, OF(std::trunc(x))},
    {"remquo(x, y, &i)", OF_T, 0, OF(std::remainder(x, y))},
    {"(remquo(x, y, &i), i)", INT, 0, OF(quotient_of(x, y))},
    {"ilogb(x)", INT, 0, OF(std::isnan(x) || x == 0 ? INT_MIN : std::ilogb(x))},
    {"lrint(x)", LONG, 0, OF(saturated(std::rint(x)))},
    {"llrint(x)", LONG, 0, OF(saturated(std::rint(x)))},
    {"lround(x)", LONG, 0, OF(saturated(std::round(x)))},
    {"llround(x)", LONG, 0, OF(saturated(std::round(x)))},
    {"isnan(x)", INT, 0, OF(std::isnan(x))},
    {"isinf(x)", INT, 0, OF(std::isinf(x))},
    {"isfinite(x)", INT, 0, OF(std::isfinite(x))},
    {"isnormal(x)", INT, 0, OF(classified(p) == FP_NORMAL)},
    {"fpclassify(x)", INT, 0, classified},
    {"signbit(x)", INT, 0, OF(negative(x))},
    TEST_OF_TWO(isunordered), TEST_OF_TWO(islessgreater), TEST_OF_TWO(isless),
    TEST_OF_TWO(islessequal), TEST_OF_TWO(isgreater), TEST_OF_TWO(isgreaterequal),
    {"fabs((T)NAN)", OF_T, 0, OF(NAN)},
    {"nan(\"\")", DOUBLE, 0, OF(NAN)},

    UNARY(exp, 3), UNARY(exp2, 3), UNARY(exp10, 3), UNARY(expm1, 3), UNARY(cbrt, 4),
    UNARY(log, 3), UNARY(log2, 3), UNARY(log10, 3), UNARY(log1p, 3),
    UNARY(sin, 3), UNARY(cos, 3), UNARY(tan, 5), UNARY(asin, 3), UNARY(acos, 3), UNARY(atan, 3),
    UNARY(sinh, 4), UNARY(cosh, 3), UNARY(tanh, 3), UNARY(asinh, 4), UNARY(acosh, 5), UNARY(atanh, 4),
    UNARY(erf, 3), UNARY(erfc, 6), UNARY(tgamma, 12),
    {"lgamma(x)", OF_T, -4, OF(log_gamma(x))},
    {"pow(x, y)", OF_T, 5, OF(std::isinf(x) ? std::pow(double(x), double(y)) : std::pow(x, y))},
    BINARY(hypot, 4), BINARY(atan2, 4),
    UNARY(j0, -4), UNARY(j1, -4), UNARY(y0, -4), UNARY(y1, -4),
    {"jn(k % 4, x)", OF_T, -16, OF(p.k % 4 < 0 ? NAN : jnl(p.k % 4, x))},
    {"yn(k % 4, x)", OF_T, -16, OF(p.k % 4 < 0 ? NAN : ynl(p.k % 4, x))},
    {"normcdf(x)", OF_T, 6, OF(std::erfc(-x / std::sqrt(2.0L)) / 2)},
    {"redop_exp2(x)", OF_T, 3, OF(std::exp2(x))},
    {"redop_log2(x)", OF_T, 3, OF(std::log2(x))},

    // Mixed types.
    {"fmax(x, 0) * 3 / 7", DOUBLE, 0, OF(double(greatest(x, 0)) * 3 / 7)},
    {"x / sqrt(k)", DOUBLE, 0, OF(double(x) / std::sqrt(double(p.k)))},
    {"fmin(0.1, x)", DOUBLE, 0, OF(least(0.1, x))},
    {"max(x, 0)", DOUBLE, 0, OF(greatest(x, 0))},
    {"fma(x, y, 1)", DOUBLE, 0, OF(std::fma(double(x), double(y), 1.0))},
    {"pow(x, 2)", DOUBLE, 5, OF(x * x)},
    {"exp(k)", DOUBLE, 3, OF(std::exp(Real(p.k)))},
    {"isnan(k)", INT, 0, OF(0)},
    {"(T)sqrtf(k * k)", OF_T, 0, OF(std::abs(p.k))},
    {"abs(k)", INT, 0, OF(std::abs(p.k))},
    {"abs(k * 4294967296)", LONG, 0, OF(std::abs(p.k * 4294967296))},
    {"labs(k) + llabs(k)", LONG, 0, OF(2 * std::abs(p.k))},
    {"max(k, 2) - min(k, 2L)", LONG, 0, OF(std::abs(p.k - 2))},
    {"redop_abs(k * 100001)", INT, 0, OF(std::abs(p.k * 100001))},
    {"redop_max(0, x)", DOUBLE, 0, OF(greatest(0, x))},
    {"redop_sqrt(k * k + 1)", DOUBLE, 0, OF(std::sqrt(double(p.k * p.k + 1)))},
    {"x * 0.1L", DOUBLE, 0, OF(double(x) * 0.1)},
    {"memcmp(&k, &i, sizeof k)", INT, 0, OF(p.k != 0)},
};
// clang-format on

// The result's bits and size, whatever its type.
const char *register_once() {
    static const char *name = [] {
        std::ostringstream source;
        source << "typedef struct { T x, y, z, k, which; } in_t;\n"
                  "typedef struct { uint64_t bits, size; } out_t;\n"
                  "in_t combine(in_t a, in_t b) { return a; }\n"
                  "out_t finish(in_t a) { T x = a.x, y = a.y, z = a.z, w; int k = a.k, i = 0;\n"
                  "out_t r = {0, 0}; switch ((int)a.which) {\n";
        const char *types[] = {"T", "double", "int", "long"};
        for (const Function &function : functions)
            source << "case " << &function - functions << ": { " << types[function.result]
                   << " v = " << function.call
                   << "; memcpy(&r.bits, &v, sizeof v); r.size = sizeof(" << function.call
                   << "); break; }\n";
        source << "} return r; }";
        EXPECT_OK(redop_register_source("whole_library", source.str().c_str()));
        return "whole_library";
    }();
    return name;
}

// NaNs come with either sign, and signalling too.
std::vector<Bytes> values_of(redop_type_t type) {
    const bool f64 = type == REDOP_F64;
    std::vector<Bytes> values;
    for (Real x : {0.0L, Real(INFINITY), Real(NAN), 1.0L, 0.5L, 2.0L, 2.5L, 3.0L, 0.3L, 100.0L,
                   0x1p63L, Real(f64 ? DBL_MAX : FLT_MAX), Real(f64 ? DBL_MIN : FLT_MIN),
                   Real(f64 ? DBL_TRUE_MIN : FLT_TRUE_MIN)})
        values.push_back(oracle::encode(type, x));
    values.push_back(oracle::encode(type, INFINITY));
    values.back()[0] = 1;
    for (size_t i = 0, positive = values.size(); i < positive; i++) {
        values.push_back(values[i]);
        values.back().back() |= 0x80;
    }
    return values;
}

struct Trial {
    redop_type_t type;
    std::vector<Point> points;
    Bytes input; // each function in turn for each point

    explicit Trial(redop_type_t of) : type(of) {
        const int powers[] = {0, 1, 2, 3, -1, -3, 7, 130, -140, -150, 1030, -1060};
        std::mt19937_64 random(1);
        const auto values = values_of(type);
        auto add = [&](const Bytes &x, const Bytes &y, const Bytes &z) {
            int k = powers[random() % std::size(powers)];
            points.push_back({oracle::decode(type, x.data()), oracle::decode(type, y.data()),
                              oracle::decode(type, z.data()), k, type == REDOP_F64});
            for (size_t which = 0; which < std::size(functions); which++)
                for (const Bytes &field :
                     {x, y, z, oracle::encode_all(type, {Real(k), Real(which)})})
                    input.insert(input.end(), field.begin(), field.end());
        };
        auto any = [&] {
            return oracle::encode(type, std::ldexp(std::normal_distribution<double>()(random),
                                                   static_cast<int>(random() % 8) - 4));
        };
        for (const Bytes &x : values)
            for (const Bytes &y : values)
                add(x, y, values[random() % values.size()]);
        for (int i = 0; i < 400; i++)
            add(any(), any(), any());
    }
};

struct Outcome {
    uint64_t bits, size;
};

Outcome outcome_at(const Bytes &output, size_t index) {
    Outcome outcome;
    std::memcpy(&outcome, &output.at(index * sizeof outcome), sizeof outcome);
    return outcome;
}

redop_type_t type_of(const Function &function, redop_type_t type) {
    const redop_type_t types[] = {type, REDOP_F64, REDOP_I32, REDOP_I64};
    return types[function.result];
}

bool is_special(Real x) { return x == 0 || !std::isfinite(x); }

bool is_right(const Function &function, const Point &point, redop_type_t type, Outcome outcome) {
    const auto *bytes = reinterpret_cast<const unsigned char *>(&outcome.bits);
    auto rounded = [&](Real v) { return oracle::decode(type, oracle::encode(type, v).data()); };
    Real exact = function.exact(point), got = oracle::decode(type, bytes);
    if (outcome.size != oracle::size_of(type))
        return false;
    bool from_the_library =
        !std::strpbrk(function.call, "*/") && !std::strstr(function.call, "redop_");
    if (std::isnan(exact) && from_the_library)
        return Bytes(bytes, bytes + outcome.size) == oracle::encode(type, NAN);
    if (std::isnan(exact))
        return std::isnan(got);
    if (function.ulps == 0 || (is_special(exact) && is_special(point.x)))
        return got == rounded(exact) &&
               (!oracle::is_float(type) || negative(got) == negative(exact));
    const bool f64 = type == REDOP_F64;
    Real last_place = std::max<Real>(std::fabs(exact), f64 ? DBL_MIN : FLT_MIN) *
                      (f64 ? DBL_EPSILON : FLT_EPSILON);
    Real slack = !std::isfinite(exact) ? 0
                 : function.ulps > 0   ? function.ulps * last_place
                                     : -function.ulps * 0x1p-20L * std::max(1.0L, std::fabs(exact));
    return rounded(exact - slack) <= got && got <= rounded(exact + slack);
}

// Reports each function's first few faults.
template <class Good>
void check_each(const Trial &trial, const Bytes &output, Good good) {
    for (const Function &function : functions) {
        int faults = 0;
        for (size_t p = 0; p < trial.points.size() && faults < 4; p++) {
            const Point &point = trial.points[p];
            size_t index = p * std::size(functions) + (&function - functions);
            if (good(function, point, index))
                continue;
            faults++;
            ADD_FAILURE() << function.call << " on " << redop_type_name(trial.type)
                          << " x=" << point.x << " y=" << point.y << " z=" << point.z
                          << " k=" << point.k << " gave 0x" << std::hex
                          << outcome_at(output, index).bits << " of "
                          << outcome_at(output, index).size << " bytes, for "
                          << function.exact(point);
        }
    }
}

void check(const Trial &trial, const Bytes &output) {
    check_each(trial, output, [&](const Function &function, const Point &point, size_t index) {
        return is_right(function, point, type_of(function, trial.type), outcome_at(output, index));
    });
}

const redop_type_t widths[] = {REDOP_F32, REDOP_F64};

TEST(Library, HasATestForEachFunction) {
#define NAME(name, choosers) #name "(",
    for (const std::string name : {REDOP_EACH_FUNCTION(NAME)})
        EXPECT_TRUE(std::any_of(std::begin(functions), std::end(functions), [&](const Function &f) {
            return std::string(f.call).rfind(name, 0) == 0;
        })) << name;
}

TEST(Library, OnTheCpu) {
    sandbox::in_parallel(std::size(widths), [](size_t i) {
        const Trial trial(widths[i]);
        ASSERT_OK(redop_precompile(register_once(), trial.type, 0, 0, 1));
        check(trial, samples::fold_on_host(samples::create({register_once(), trial.type}).get(),
                                           {trial.input}));
    });
}

// Both compilers must take each function's three forms, and pick the same one for any arguments.
TEST(Library, HasTheSameFormsForBothCompilers) {
    std::ostringstream source;
    auto same_size = [&](const std::string &call, const std::string &as) {
        source << "_Static_assert(sizeof(" << call << ") == sizeof(" << as << "), \"\");\n";
    };
    source << "T combine(T a, T b) { float f = a; double d = b; int k = 1; uint8_t u = 2;\n";
#define FORMS(name, choosers) {#name, #choosers},
    for (auto [name, choosers] :
         std::vector<std::pair<std::string, std::string>>{REDOP_EACH_FUNCTION(FORMS)}) {
        std::string tail = name == "frexp" || name == "remquo"              ? ", &k)"
                           : name == "ldexp" || name.rfind("scalb", 0) == 0 ? ", k)"
                                                                            : ")";
        auto with = [&, &kind = choosers](const std::string &x) {
            return (kind == "TWO"          ? "(f, " + x
                    : kind == "THREE"      ? "(f, " + x + ", f"
                    : kind == "SECOND"     ? "(k, " + x
                    : kind == "POINTED_AT" ? x == "f" ? "(d, &f" : "(f, &d"
                                           : "(" + x) +
                   tail;
        };
        bool gives_integer = name.rfind("is", 0) == 0 || name == "signbit" || name == "ilogb" ||
                             name == "fpclassify";
        bool gives_long =
            name.find("lrint") != std::string::npos || name.find("lround") != std::string::npos;
        const char *of_floats = gives_long ? "long" : "float";
        same_size(name + "f" + with("f"), of_floats);
        same_size(name + with("f"), of_floats);
        for (const char *other : {"d", "k", "u"})
            same_size(name + with(other), gives_integer ? "int" : "double");
    }
    source << "return a; }";
    ASSERT_OK(redop_register_source("every_form", source.str().c_str()));
    EXPECT_OK(redop_precompile("every_form", REDOP_I8, 0, 0, 1));
    SKIP_WITHOUT_NVRTC();
    EXPECT_OK(redop_precompile("every_form", REDOP_I8, 0, 90, 1));
}

TEST(Library, CompilesForTheGpu) {
    if (sandbox::is_sanitized)
        GTEST_SKIP() << "it takes seconds, all of them in NVRTC";
    SKIP_WITHOUT_NVRTC();
    sandbox::in_parallel(std::size(widths), [](size_t i) {
        EXPECT_OK(redop_precompile(register_once(), widths[i], 0, i ? 90 : 75, 1));
    });
}

TEST(GpuLibrary, IsRightAndEqualsTheCpu) {
    sandbox::in_parallel(std::size(widths), [](size_t i) {
        const Trial trial(widths[i]);
        auto op = samples::create({register_once(), trial.type});
        const Bytes gpu = fold_on_gpu(op.get(), trial.input),
                    cpu = samples::fold_on_host(op.get(), {trial.input});
        check(trial, gpu);
        check_each(trial, gpu, [&](const Function &function, const Point &point, size_t index) {
            bool takes_y = std::strstr(function.call, ", y)"),
                 takes_x = std::strstr(function.call, "x,") || std::strstr(function.call, "x)");
            bool fixed = function.ulps == 0 || (takes_x && is_special(point.x)) ||
                         (takes_y && is_special(point.y));
            return !fixed || std::isnan(function.exact(point)) ||
                   outcome_at(gpu, index).bits == outcome_at(cpu, index).bits;
        });
    });
}

} // namespace
