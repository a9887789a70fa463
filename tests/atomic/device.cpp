// Every atomic on every type, against the oracle. updates.cu is the kernel.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "atomic/runtime_compiler.h"
#include "tensor/elements.h"

namespace {

using oracle::Bytes;

// In the order of redop::atomic_op, and then the two that updates.cu adds.
enum { ADD, MUL, MIN, MAX, MIN_NAN, MAX_NAN, AND, OR, XOR, FAST_ADD, FUNCTOR };
const char *const op_names[] = {"sum",  "prod", "min",  "max", "min_nan", "max_nan",
                                "band", "bor",  "bxor", "sum", "functor"};

struct Element {
    redop_type_t type;
    int lanes = 1;
    std::string spelling = {};
    std::string architecture = {};
};

unsigned ops_of(const Element &e) {
    if (!e.spelling.empty())
        return 1 << ADD;
    if (e.type == REDOP_BOOL)
        return 0x1cf;
    bool half = e.type == REDOP_F16 || e.type == REDOP_BF16;
    if (oracle::is_float(e.type))
        return 0x3f | (half && e.lanes == 1) << FAST_ADD;
    return 0x1ff | (e.lanes == 1) << FUNCTOR;
}

struct Updates {
    Bytes slots, values;
    std::vector<int> index;
};

struct Way {
    int op;
    bool shared, returns, diverges;
};

class Trial {
public:
    explicit Trial(const Element &e)
        : type_(e.type), lanes_(e.lanes), lane_size_(oracle::size_of(e.type)),
          size_(lane_size_ * lanes_), program_(source(e), e.architecture) {}

    // Each slot gets one update, in order (neighbours in one warp) or shuffled (in others).
    void check_pairs(const Way &way) {
        Updates u = random_updates(way, 2048, 2048);
        std::iota(u.index.begin(), u.index.end(), 0);
        std::vector<long double> edges = {0.0L, -0.0L, 1, -1, INFINITY, -INFINITY, NAN, NAN};
        for (size_t i = 0; oracle::is_float(type_) && i < 4 * 64; i++) { // at each offset in a word
            elements::put(u.slots, i, edge(edges, i / 4 % 8));
            elements::put(u.values, i, edge(edges, i / 32));
        }
        if (type_ == REDOP_F32 && way.op == ADD)
            add_tiny_values(u);
        Bytes wanted = apply(way.op, u.slots, u.values), wanted_olds = u.slots;
        if (way.diverges) {
            std::shuffle(u.index.begin(), u.index.end(), random_);
            u.values = gather(u.values, u.index);
            wanted_olds = gather(wanted_olds, u.index);
        }
        auto [slots, olds] = run(way, u);
        EXPECT_TRUE(same(slots, wanted));
        EXPECT_TRUE(!way.returns || same(olds, wanted_olds));
    }

    // Seven slots take all the updates, but for one that a thread keeps storing to.
    void check_contention(const Way &way) {
        Updates u = random_updates(way, 7, 1500);
        bool rounds = oracle::is_float(type_) && (way.op <= MUL || way.op == FAST_ADD);
        if (rounds)
            make_exact(way, u);
        int stored = way.op == FAST_ADD ? -1 : static_cast<int>(random_() % 7);
        for (int &slot : u.index)
            do
                slot = static_cast<int>(random_() % 7);
            while (slot == stored);
        Bytes wanted = u.slots;
        if (stored >= 0) {
            u.index[40] = ~stored;
            elements::put(wanted, stored, elements::at(u.values, 40, size_));
        }
        auto [slots, olds] = run(way, u);
        if (way.returns)
            check_history(way, u, olds, slots, stored);
        if (way.op == FUNCTOR || (rounds && way.returns))
            return;
        for (size_t i = 0; i < u.index.size(); i++)
            if (u.index[i] >= 0)
                elements::put(wanted, u.index[i],
                              apply(way.op, elements::at(wanted, u.index[i], size_),
                                    elements::at(u.values, i, size_)));
        EXPECT_TRUE(same(slots, wanted));
    }

    // Every other slot is updated. The rest hold any bits, NaNs too, and so do the bytes on both
    // sides of the array, which starts and ends in the middle of a word.
    void check_neighbours(const Way &way) {
        Updates u = random_updates(way, 256, 128);
        for (int i = 0; i < 128; i++) {
            u.index[i] = i < 127 ? 2 * i : 255;
            if (type_ != REDOP_BOOL && i % 2 == 0)
                elements::put(u.slots, 2 * i + 1, Bytes(size_, 0xff));
        }
        Bytes slots = run(way, u, size_).first;
        for (int slot : u.index)
            elements::put(slots, slot, elements::at(u.slots, slot, size_));
        EXPECT_TRUE(way.op == FAST_ADD ? same(slots, u.slots)
                                       : elements::equal(slots, u.slots, size_));
    }

private:
    static std::string source(const Element &e) {
        std::string lane = rtc::type_name(e.type);
        std::string element = !e.spelling.empty() ? e.spelling
                              : e.lanes == 1
                                  ? lane
                                  : "redop::pack<" + lane + ", " + std::to_string(e.lanes) + ">";
        return "#define ELEMENT " + element + "\n#define OPS " + std::to_string(ops_of(e)) + "\n" +
               rtc::source_of("updates.cu");
    }

    Bytes edge(const std::vector<long double> &edges, size_t i) const {
        Bytes bytes = oracle::encode(type_, edges[i]);
        bytes.back() |= i == edges.size() - 1 ? 0x80 : 0; // a NaN of each sign
        return bytes;
    }

    Updates random_updates(const Way &way, size_t slots, size_t count) {
        oracle::Op op{way.op == FUNCTOR ? "sum" : op_names[way.op], type_};
        auto both = samples::sources(op, 2, std::max(slots, count) * lanes_, random_());
        for (size_t i = 0; type_ == REDOP_BOOL && i < 2 * both[0].size(); i++)
            both[i % 2][i / 2] = random_() % 2;
        both[0].resize(slots * size_);
        both[1].resize(count * size_);
        return {both[0], both[1], std::vector<int>(count)};
    }

    // The f32 instruction flushes subnormals, so the second half tries the values on both sides of
    // where it starts to be used: each meets a subnormal, or nearly its own negative.
    void add_tiny_values(Updates &u) {
        for (size_t i = u.slots.size() / 8; i < u.slots.size() / 4; i++) {
            const auto bits = static_cast<uint32_t>(random_()), sign = 1U << 31;
            uint32_t exponent = random_() % 4 ? 23 + random_() % 5 : 0;
            uint32_t value = (bits & (random_() % 2 ? sign : 0x807fffff)) | exponent << 23;
            uint32_t slot =
                random_() % 4 ? (bits >> 8 & 0x7fffff) | (~bits & sign) : (value ^ sign) + 1;
            elements::put(u.values, i, oracle::bytes_of<uint32_t>({value}));
            elements::put(u.slots, i, oracle::bytes_of<uint32_t>({slot}));
        }
    }

    // Values whose sum or product is the same in any order. Where old values come back, any will
    // do, so they are kept changing instead.
    void make_exact(const Way &way, Updates &u) {
        size_t ones = lane_size_ == 1 ? 7 : 255;
        for (size_t i = 0; i < u.slots.size() / lane_size_; i++)
            elements::put(u.slots, i, oracle::encode(type_, 1));
        for (size_t i = 0; i < u.values.size() / lane_size_; i++) {
            long double sign = random_() % 2 ? 1 : -1;
            long double x = way.op == MUL ? sign * (i / lanes_ < 4 ? 2 : 1)
                            : way.returns ? sign * 1.3L
                                          : i / lanes_ < ones;
            elements::put(u.values, i, oracle::encode(type_, x));
        }
    }

    Bytes apply(int op, const Bytes &a, const Bytes &b) const {
        if (op != FUNCTOR)
            return oracle::fold({op_names[op], type_}, {a, b});
        return oracle::fold({"sum", type_}, {a, a, a, b});
    }

    Bytes gather(const Bytes &all, const std::vector<int> &index) const {
        Bytes picked(index.size() * size_);
        for (size_t i = 0; i < index.size(); i++)
            elements::put(picked, i, elements::at(all, index[i], size_));
        return picked;
    }

    testing::AssertionResult same(const Bytes &got, const Bytes &wanted) const {
        return elements::equal(elements::with_one_nan(type_, got),
                               elements::with_one_nan(type_, wanted), lane_size_);
    }

    // If the updates happened one at a time, each value that a slot was given was also taken from
    // it: by the next update, or by the final read.
    void check_history(const Way &way, const Updates &u, const Bytes &olds, const Bytes &last,
                       int stored) const {
        std::map<std::tuple<int, size_t, Bytes>, int> balance;
        auto count = [&](const Bytes &raw, const std::vector<int> &slots, int sign) {
            Bytes all = elements::with_one_nan(type_, raw);
            for (size_t i = 0; i < slots.size() * lanes_; i++)
                if (int slot = slots[i / lanes_]; slot >= 0 && slot != stored)
                    balance[{slot, i % lanes_, elements::at(all, i, lane_size_)}] += sign;
        };
        std::vector<int> each = {0, 1, 2, 3, 4, 5, 6};
        count(u.slots, each, 1);
        count(apply(way.op, olds, u.values), u.index, 1);
        count(olds, u.index, -1);
        count(last, each, -1);
        EXPECT_EQ(std::count_if(balance.begin(), balance.end(), [](auto &b) { return b.second; }),
                  0);
    }

    // Gives the slots and the old values. The slots start `skew` bytes into a word.
    std::pair<Bytes, Bytes> run(const Way &way, const Updates &u, size_t skew = 0) {
        size_t start = 16 + skew, olds_at = 0x10000, values_at = 0x20000, index_at = 0x30000;
        Bytes memory(0x40000, 0xff);
        auto place = [&](const Bytes &bytes, size_t at) {
            std::copy(bytes.begin(), bytes.end(), &memory[at]);
        };
        place(u.slots, start);
        place(u.values, values_at);
        place(oracle::bytes_of(u.index), index_at);
        device_.write(memory);
        char *base = device_.data();
        struct {
            char *slots, *olds, *values, *index, *damaged;
            int op, returns, slot_count, updates, diverges;
        } job = {base + start,
                 base + olds_at,
                 base + values_at,
                 base + index_at,
                 base,
                 way.op,
                 way.returns,
                 static_cast<int>(u.slots.size() / size_),
                 static_cast<int>(u.index.size()),
                 way.diverges};
        program_.launch(way.shared ? "in_shared" : "in_global", way.shared ? 1 : 12,
                        way.shared ? 256 : 100, job);
        memory = device_.read();
        auto part = [&](size_t at, size_t bytes) {
            return Bytes(&memory[at], &memory[at + bytes]);
        };
        EXPECT_EQ(part(0, start), Bytes(start, 0xff))
            << "a plain store was undone, or the array was left";
        EXPECT_EQ(part(start + u.slots.size(), 16), Bytes(16, 0xff));
        return {part(start, u.slots.size()), part(olds_at, u.values.size())};
    }

    redop_type_t type_;
    size_t lanes_, lane_size_, size_;
    rtc::Program program_;
    gpu::Buffer device_{0x40000};
    std::mt19937_64 random_{6};
};

std::vector<Element> all_elements() {
    std::vector<Element> all = {{REDOP_F32, 2, "redop_c64_t"},
                                {REDOP_F64, 2, "redop_c128_t"},
                                {REDOP_F32, 2, "float2"},
                                {REDOP_F32, 4},
                                {REDOP_F16, 2},
                                {REDOP_F16, 8},
                                {REDOP_BF16, 2},
                                {REDOP_BF16, 4},
                                {REDOP_BF16, 8},
                                {REDOP_I8, 4},
                                {REDOP_E4M3, 4},
                                {REDOP_U16, 2}};
    for (redop_type_t type : samples::all_types())
        if (type != REDOP_C64 && type != REDOP_C128)
            all.push_back({type});
    for (Element &e : all)
        e.architecture = "sm_" + std::to_string(gpu::sm());
    // The routes of the oldest GPUs, as PTX that the driver finishes for this one.
    for (int lanes : {1, 4})
        for (redop_type_t type : {REDOP_F16, REDOP_BF16})
            all.push_back({type, lanes, "", "compute_75"});
    return all;
}

TEST(Atomics, EveryOpAndTypeInEveryMemory) {
    elements::in_parallel(all_elements(), [](const Element &e) {
        Trial trial(e);
        for (int op = ADD; op <= FUNCTOR; op++) {
            for (int choice = 0; choice < 8 && ops_of(e) >> op & 1; choice++) {
                Way way = {op, (choice & 1) != 0, (choice & 2) != 0, (choice & 4) != 0};
                SCOPED_TRACE(testing::Message()
                             << op_names[op] << (op == FAST_ADD ? " (fast) " : " ")
                             << redop_type_name(e.type) << " x" << e.lanes << ' ' << e.architecture
                             << " shared=" << way.shared << " returns=" << way.returns
                             << " diverges=" << way.diverges);
                trial.check_pairs(way);
                trial.check_contention(way);
                trial.check_neighbours(way);
            }
        }
    });
}

} // namespace
