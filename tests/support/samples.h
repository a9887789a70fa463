// Seeded inputs, and the product's handles for the oracle's ops.
#pragma once

#include <memory>

#include "support/oracle.h"

#define ASSERT_OK(call) ASSERT_EQ((call), REDOP_OK) << redop_last_error()
#define EXPECT_OK(call) EXPECT_EQ((call), REDOP_OK) << redop_last_error()

namespace samples {

using oracle::Bytes;

std::vector<redop_type_t> all_types();

// Every built-in op on every type that it takes, narrow floats also with f32 output. No arguments.
std::vector<oracle::Op> all_ops();

// Those that take the int8 wire, on it.
std::vector<oracle::Op> wire_ops(int group);

// With random arguments, if it takes any.
oracle::Op with_args(oracle::Op op, int sources, uint64_t seed);

// Most positions hold values like gradients; the rest hold any bits, or a format's edge values.
std::vector<Bytes> sources(const oracle::Op &op, int n, size_t count, uint64_t seed);

struct Destroy {
    void operator()(redop_t op) const { redop_destroy(op); }
};
using Handle = std::unique_ptr<redop_op, Destroy>;

// For a fold, or with `rank` given, for that rank of a collective. Throws if redop refuses.
Handle create(const oracle::Op &op, int rank = -1);

// The bytes that `create` passes, and the redop_args_t for them once they are at `data`.
Bytes packed_args(const oracle::Op &op, int rank = -1);
redop_args_t args_at(const oracle::Op &op, const void *data, int rank = -1);
Handle create(const oracle::Op &op, const redop_args_t &args);

redop_info_t info_of(redop_t op);
Bytes fold_on_host(redop_t op, const std::vector<Bytes> &sources);

// Whether a call failed with this status, and this thread's message holds `words`.
testing::AssertionResult refused(redop_status_t got, redop_status_t status,
                                 const std::string &words);

} // namespace samples
