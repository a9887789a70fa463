#include "support/samples.h"

#include <redop/interpose.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

namespace samples {
namespace {

using oracle::encode;
using oracle::size_of;
using Random = std::mt19937_64;

enum class Flavour { ordinary, any_bits, edge };

long double bell(Random &random) { return std::normal_distribution<double>()(random); }

Bytes from_bits(redop_type_t type, uint64_t bits) {
    Bytes element(size_of(type));
    std::memcpy(element.data(), &bits, element.size());
    return element;
}

// As integers: both ends and the middle. As floats: zeros, the least subnormal, NaNs, and so on.
Bytes edge(redop_type_t type, Random &random) {
    uint64_t sign = uint64_t{1} << (8 * size_of(type) - 1), infinity = 3;
    if (oracle::is_float(type))
        std::memcpy(&(infinity = 0), encode(type, INFINITY).data(), size_of(type));
    const uint64_t magnitudes[] = {
        0, 0, 1, 2, sign - 1, sign / 2, infinity, infinity - 1, infinity - 1, infinity + 1};
    return from_bits(type,
                     magnitudes[random() % std::size(magnitudes)] | (random() % 2 ? sign : 0));
}

Bytes scalar(redop_type_t type, Flavour flavour, Random &random) {
    if (flavour == Flavour::edge)
        return edge(type, random);
    if (flavour == Flavour::any_bits)
        return from_bits(type, random());
    return encode(type, bell(random) * (oracle::is_float(type) ? 1 : 3));
}

void append(Bytes &to, const Bytes &more) { to.insert(to.end(), more.begin(), more.end()); }

Bytes attention_state(redop_type_t type, Flavour flavour, Random &random) {
    const long double edges[] = {-INFINITY, -INFINITY, INFINITY, 1e30L, -1e30L, 0, 80};
    long double lse =
        flavour == Flavour::edge ? edges[random() % std::size(edges)] : 3 * bell(random);
    Bytes state;
    for (int i = 0; i < 8; i++)
        append(state, encode(type, std::isinf(lse) && i % 2 ? NAN : bell(random)));
    append(state, encode(oracle::accumulator_of(type), lse));
    return state;
}

Bytes element(const oracle::Op &op, Flavour flavour, Random &random) {
    if (oracle::is_attention(op))
        return attention_state(op.type, flavour, random);
    if (op.name == "moments" && flavour == Flavour::edge && random() % 4)
        return oracle::encode_all(op.type, {0, NAN, INFINITY});
    if (op.name == "moments")
        return oracle::encode_all(op.type,
                                  {1.0L + random() % 999,
                                   (flavour == Flavour::any_bits ? 1000 : 0) + bell(random),
                                   std::fabs(100 * bell(random))});
    bool complex = op.type == REDOP_C64 || op.type == REDOP_C128;
    redop_type_t part = !complex ? op.type : op.type == REDOP_C64 ? REDOP_F32 : REDOP_F64;
    Bytes bytes = scalar(part, flavour, random);
    if (complex)
        append(bytes, scalar(part, flavour, random));
    if (oracle::is_on_pairs(op)) {
        bytes.resize(std::max<size_t>(bytes.size(), 4), 0xee); // padding must not matter
        append(bytes, encode(REDOP_I32, 20 * bell(random)));
        bytes.resize(oracle::in_size(op), 0xee);
    }
    return bytes;
}

enum class Block {
    bell,
    heavy_tailed,
    sparse,
    zeros,
    any_scale,
    tiny,
    ties,
    huge,
    all_largest,
    not_finite,
    kinds
};

// One value of a block of the int8 wire. `scale` is the block's, a power of two in the type's
// range.
long double block_value(redop_type_t type, Block kind, long double scale, Random &random) {
    const long double least = oracle::decode(type, from_bits(type, 1).data());
    uint64_t infinity = 0;
    std::memcpy(&infinity, encode(type, INFINITY).data(), size_of(type));
    const long double largest = oracle::decode(type, from_bits(type, infinity - 1).data());
    const long double x = bell(random);
    switch (kind) {
    case Block::heavy_tailed:
        return std::clamp(x / bell(random) / bell(random), -largest, largest);
    case Block::sparse:
        return random() % 12 ? std::copysign(0.0L, x) : x;
    case Block::zeros:
        return std::copysign(0.0L, x);
    case Block::any_scale:
        return std::clamp(x * scale, -largest, largest);
    case Block::tiny:
        return x * least * (1 << std::abs(std::ilogb(scale)) % 16);
    case Block::ties:
        return (random() % 4 ? static_cast<int>(random() % 81) - 39.5L : 127) * 3 *
               std::min(scale, 64.0L);
    case Block::huge:
        return random() % 3 ? 0 : std::clamp(x * largest, -largest, largest);
    case Block::all_largest:
        return largest;
    case Block::not_finite:
        return random() % 40 ? x : random() % 2 ? NAN : x * INFINITY;
    default:
        return x;
    }
}

// An edge value would turn most blocks to NaN, so here each block has a kind.
std::vector<Bytes> wire_sources(redop_type_t type, int n, size_t count, Random &random) {
    const int least = type == REDOP_F16    ? -24
                      : type == REDOP_BF16 ? -133
                                           : -149,
              most = type == REDOP_F16 ? 15 : 127;
    std::vector<Bytes> all(n);
    for (size_t first = 0, turn = random() % 64; first < count; first += 32) {
        const auto kind = static_cast<Block>(turn++ % static_cast<size_t>(Block::kinds));
        const long double scale =
            std::ldexp(1.0L, least + static_cast<int>(random() % (most - least)));
        for (Bytes &source : all)
            for (size_t i = first; i < std::min(first + 32, count); i++)
                append(source, encode(type, block_value(type, kind, scale, random)));
    }
    return all;
}

} // namespace

std::vector<redop_type_t> all_types() {
    std::vector<redop_type_t> types;
    for (redop_type_t type; redop_type_at(types.size(), &type);)
        types.push_back(type);
    return types;
}

std::vector<oracle::Op> all_ops() {
    std::vector<oracle::Op> ops;
    const char *name, *summary;
    for (size_t i = 0; redop_op_at(i, &name, &summary) && !std::strstr(summary, "registered by");
         i++) {
        for (redop_type_t type : all_types()) {
            redop_info_t info = {};
            info.size = sizeof info;
            if (redop_describe(name, type, &info) != REDOP_OK)
                continue;
            ops.push_back({name, type});
            if (oracle::is_narrow(type) && !info.output_is_own_type)
                ops.push_back({name, type, true});
        }
    }
    return ops;
}

std::vector<oracle::Op> wire_ops(int group) {
    std::vector<oracle::Op> ops;
    for (const char *name : {"avg", "sum", "premulsum", "sumpostdiv"})
        for (redop_type_t type : {REDOP_BF16, REDOP_F16, REDOP_F32})
            for (bool f32_output : {false, true})
                if (!f32_output || type != REDOP_F32)
                    ops.push_back({name, type, f32_output, {}, group});
    return ops;
}

oracle::Op with_args(oracle::Op op, int sources, uint64_t seed) {
    Random random(seed);
    redop_type_t type = oracle::accumulator_of(op.type);
    int count = op.name == "premulsum"
                    ? sources
                    : op.name == "minmax" || (op.name == "sumpostdiv" && seed % 3);
    while (static_cast<int>(op.args.size()) < count) {
        auto flavour =
            oracle::is_float(type) ? Flavour::ordinary : static_cast<Flavour>(random() % 3);
        Bytes value = scalar(type, flavour, random);
        if (op.name != "sumpostdiv" || oracle::decode(type, value.data()) != 0)
            op.args.push_back(value);
    }
    return op;
}

std::vector<Bytes> sources(const oracle::Op &op, int n, size_t count, uint64_t seed) {
    Random random(seed);
    if (op.wire_group)
        return wire_sources(op.type, n, count, random);
    std::vector<Bytes> all(n);
    for (size_t i = 0; i < count; i++) {
        uint64_t pick = random() % 8;
        Flavour flavour = pick < 5   ? Flavour::ordinary
                          : pick < 6 ? Flavour::any_bits
                                     : Flavour::edge;
        for (Bytes &source : all)
            append(source, element(op, flavour, random));
    }
    return all;
}

Bytes packed_args(const oracle::Op &op, int rank) {
    if (rank >= 0 && op.args.size() > 1)
        return op.args.at(rank);
    Bytes packed;
    for (const Bytes &one : op.args)
        append(packed, one);
    return packed;
}

redop_args_t args_at(const oracle::Op &op, const void *data, int rank) {
    return {sizeof(redop_args_t), op.args.empty() ? nullptr : data,
            op.args.empty() ? 0 : op.args[0].size(),
            rank < 0 && op.args.size() > 1 ? op.args.size() : 0,
            (op.f32_output ? unsigned{REDOP_OUTPUT_F32} : 0U) |
                (op.wire_group ? unsigned{REDOP_WIRE_INT8} : 0U)};
}

Handle create(const oracle::Op &op, const redop_args_t &args) {
    redop_t handle;
    if (redop_create(&handle, op.name.c_str(), op.type, &args) != REDOP_OK ||
        (op.wire_group && redop_follow_wire(handle, op.wire_group, op.scatters) != REDOP_OK))
        throw std::runtime_error(redop_last_error());
    return Handle(handle);
}

Handle create(const oracle::Op &op, int rank) {
    return create(op, args_at(op, packed_args(op, rank).data(), rank));
}

redop_info_t info_of(redop_t op) {
    redop_info_t info = {};
    info.size = sizeof info;
    EXPECT_OK(redop_get_info(op, &info));
    return info;
}

Bytes fold_on_host(redop_t op, const std::vector<Bytes> &sources) {
    redop_info_t info = info_of(op);
    std::vector<const void *> src;
    src.reserve(sources.size());
    for (const Bytes &source : sources)
        src.push_back(source.data());
    size_t count = sources.at(0).size() / info.input_size;
    Bytes result(count * info.output_size, 0xa5);
    if (redop_fold_host(op, src.data(), static_cast<int>(src.size()), result.data(), count) !=
        REDOP_OK)
        throw std::runtime_error(redop_last_error());
    return result;
}

testing::AssertionResult refused(redop_status_t got, redop_status_t status,
                                 const std::string &words) {
    if (got == status && std::string(redop_last_error()).find(words) != std::string::npos)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << got << " for " << status << ", and \""
                                       << words << "\" should be in: " << redop_last_error();
}

} // namespace samples
