// The NCCL transport's bounce buffers, with a copy standing in for each message.
#include "simulator/team.h"

#pragma push_macro("FAIL")
#undef FAIL
extern "C" {
#include "transport/nccl/bounce.h"
}
#pragma pop_macro("FAIL")

namespace {

TEST(Special, NcclIsGivenNoBufferThatItWouldRegister) {
    constexpr size_t BYTES = 1000, MESSAGES = 5;
    Team team(1);
    const redop_stream_t stream = team.stream(0);
    char *plain = team.arena(0, false), *mapped = nullptr;
    ASSERT_EQ(cu.MemAddressReserve(&mapped, 2 * MESSAGES * BYTES, 0, nullptr, 0), 0);
    auto is_mapped = [&](const void *at) { return simulator::allocation_of(at).first == mapped; };
    bounce_t bounce = {};
    bounce.chunk_bytes = 4096;
    for (char step = 1; step <= 3; step++) {
        std::vector<char> sent(MESSAGES * BYTES);
        for (size_t i = 0; i < sent.size(); i++)
            sent[i] = mapped[i] = static_cast<char>(step + i % 101);
        std::vector<std::pair<void *, const void *>> messages;
        for (size_t i = 0; i < MESSAGES; i++) {
            const void *from = mapped + i * BYTES, *again = from;
            void *to = mapped + (MESSAGES + i) * BYTES;
            ASSERT_OK(bounce_send(&bounce, &from, BYTES, stream));
            ASSERT_OK(bounce_receive(&bounce, &to, BYTES));
            ASSERT_OK(bounce_send(&bounce, &again, BYTES, stream));
            EXPECT_TRUE(!is_mapped(from) && !is_mapped(to) && again == from);
            messages.emplace_back(to, from);
        }
        void *scratch = plain;
        ASSERT_OK(bounce_receive(&bounce, &scratch, BYTES));
        EXPECT_EQ(scratch, plain);
        for (auto [to, from] : messages)
            cu.MemcpyAsync(to, from, BYTES, stream);
        ASSERT_OK(bounce_end_step(&bounce, stream));
        team.wait();
        EXPECT_EQ(std::vector(mapped + MESSAGES * BYTES, mapped + 2 * MESSAGES * BYTES), sent);
        EXPECT_EQ(bounce.chunk_count, 3U) << "each step uses the same chunks";
    }
    bounce_close(&bounce, true);
    cu.MemAddressFree(mapped, 2 * MESSAGES * BYTES);
}

} // namespace
