// The order in which a group's threads set up their communicators.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

extern "C" {
#include "team/jobs.h"
}

namespace {

using Body = std::function<redop_status_t()>;

redop_status_t run_all(std::vector<Body> bodies) {
    std::vector<redop_job_t> jobs;
    jobs.reserve(bodies.size());
    for (Body &body : bodies)
        jobs.push_back({&body, [](void *data) { return (*static_cast<Body *>(data))(); }, &body});
    return redop_run_jobs(jobs.data(), jobs.size());
}

bool eventually(const std::function<bool()> &holds) {
    auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (!holds() && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    return holds();
}

TEST(Jobs, CommunicatorsGoInTheOrderOfTheirTokensWithAllTheirRanksAtOnce) {
    const std::vector<uint64_t> expected = {0, 0, 40, 40, 40, 900, UINT64_MAX, UINT64_MAX};
    for (unsigned seed = 0; seed < 20; seed++) {
        std::mt19937 random(seed);
        std::mutex lock;
        std::vector<uint64_t> order;
        auto all_are_in = [&](uint64_t token) {
            std::lock_guard held(lock);
            return std::count(order.begin(), order.end(), token) ==
                   std::count(expected.begin(), expected.end(), token);
        };
        auto set_up = [&](uint64_t token) {
            EXPECT_TRUE(eventually([&] { return job_has_turn(token); }));
            lock.lock();
            order.push_back(token);
            lock.unlock();
            return eventually([&] { return all_are_in(token); }) ? REDOP_OK : REDOP_TIMED_OUT;
        };
        std::vector<Body> bodies = {[] { return REDOP_OK; }}; // one that never asks
        for (uint64_t token : expected)
            bodies.emplace_back([&, token, late = random() % 2000] {
                std::this_thread::sleep_for(std::chrono::microseconds(late));
                return run_all({[&] { return set_up(token); }}); // nested, as the drop-in's are
            });
        std::shuffle(bodies.begin(), bodies.end(), random);
        EXPECT_EQ(run_all(bodies), REDOP_OK);
        EXPECT_EQ(order, expected) << "seed " << seed;
    }
}

// The jobs take different numbers of steps before they ask for a turn, and one takes none.
TEST(Jobs, StepsBeforeTheTurnsShareOneGroupEach) {
    static std::string trace;
    auto job = [](char name, int steps) -> Body {
        return [=]() mutable {
            const job_step_t step = {
                [] { return trace += '[', 0; },
                [](void *data) { return trace += *static_cast<char *>(data), 0; },
                [] { return trace += ']', 7; }, &name};
            for (int i = 0; i < steps; i++)
                EXPECT_EQ(job_step_together(&step), 7);
            return eventually([] { return job_has_turn(1); }) ? REDOP_OK : REDOP_TIMED_OUT;
        };
    };
    for (int pass = 0; pass < 20; pass++) {
        EXPECT_EQ(run_all({job('a', 1), job('b', 3), job('x', 0), job('c', 2)}), REDOP_OK);
        EXPECT_EQ(std::exchange(trace, ""), "[abc][bc][b]");
    }
}

TEST(Jobs, OneThatFailsGivesUpItsTurn) {
    std::atomic_bool ran = false;
    EXPECT_EQ(run_all({[] {
                           redop_set_error("no peers");
                           return REDOP_TRANSPORT;
                       },
                       [&] {
                           ran = eventually([] { return job_has_turn(7); });
                           return REDOP_OK;
                       }}),
              REDOP_TRANSPORT);
    EXPECT_STREQ(redop_last_error(), "no peers");
    EXPECT_TRUE(ran);
}

} // namespace
