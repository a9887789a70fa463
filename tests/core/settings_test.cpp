#include "support/samples.h"
#include "support/sandbox.h"

extern "C" {
#include "base/settings.h"
#include "handle/map.h"
}

using samples::refused;

namespace {

TEST(Sizes, AreReadAsPeopleWriteThem) {
    const std::pair<const char *, uint64_t> good[] = {
        {"0", 0},          {"512", 512},      {"1K", 1024},
        {"1k", 1024},      {"8MB", 8 << 20},  {"8 MiB", 8 << 20},
        {"1.5G", 3 << 29}, {"2T", 2UL << 40}, {"18446744073709551615", UINT64_MAX},
        {"64B", 64}};
    for (auto [text, wanted] : good) {
        uint64_t value = 1;
        EXPECT_TRUE(parse_bytes(text, &value)) << text;
        EXPECT_EQ(value, wanted) << text;
    }
    for (const char *text : {"", "K", "-1", "1.5", "1,5M", "1e6", "0x10", "1KK", "1.2.3K", "8X",
                             "18446744073709551616", "99999999999T", "."}) {
        uint64_t value;
        EXPECT_FALSE(parse_bytes(text, &value)) << text;
    }
}

TEST(Settings, ABadValueNamesTheGoodOnes) {
    for (auto [name, value, words] : {std::tuple{"REDOP_PATH", "ring", "auto|peer|pcie|nccl"},
                                      {"REDOP_MAX_CTAS", "999", "from 0 to 128"},
                                      {"REDOP_TIMEOUT", "0.0001", "seconds"},
                                      {"REDOP_TIMEOUT", "5 days", "seconds"},
                                      {"REDOP_TIMEOUT", "s", "seconds"},
                                      {"REDOP_STATS", "maybe", "0|1"},
                                      {"REDOP_STATS", "-1", "0|1"},
                                      {"REDOP_PATH", "on", "auto|peer|pcie|nccl"},
                                      {"REDOP_SCRATCH", "1K", "from 4194304"}}) {
        sandbox::Setting setting(name, value);
        redop_t op;
        EXPECT_TRUE(refused(redop_create(&op, "sum", REDOP_F32, nullptr), REDOP_INVALID, name));
        EXPECT_TRUE(refused(REDOP_INVALID, REDOP_INVALID, words));
    }
}

TEST(Settings, TakeTheSpellingsThatPeopleType) {
    const std::tuple<const char *, uint64_t settings_t::*, uint64_t, std::vector<const char *>>
        rows[] = {
            {"REDOP_STATS",
             &settings_t::stats,
             1,
             {"true", "ON", "Yes", "y", "1 ", "1\r", " 1\r\n", "\"1\"", "'on'"}},
            {"REDOP_CHECK",
             &settings_t::check,
             0,
             {"false", "Off", "no", "0\r", " ", "\r", "\"\""}},
            {"REDOP_MULTIMEM", &settings_t::multimem, MULTIMEM_ON, {"on"}},
            {"REDOP_MULTIMEM", &settings_t::multimem, MULTIMEM_STAND_IN, {"stand_in", "StandIn"}},
            {"REDOP_POLICY", &settings_t::policy, POLICY_OFF, {"0", "false", "none", "OFF\r"}},
            {"REDOP_POLICY", &settings_t::policy, POLICY_EXACT, {"1", "on", "Exact"}},
            {"REDOP_CPU_ISA", &settings_t::cpu_isa, 1, {"AVX2", "avx-2"}},
            {"REDOP_MAX_CTAS", &settings_t::max_ctas, 8, {"8 ", "\t8\r"}},
            {"REDOP_SCRATCH", &settings_t::scratch_bytes, 8 << 20, {"8M\r", " 8 MiB "}},
            {"REDOP_TIMEOUT",
             &settings_t::timeout_ms,
             90000,
             {"90", "90s", "90 sec\r", "1.5m", "1.5 min", "90000ms", "0.025h"}},
            {"REDOP_TIMEOUT", &settings_t::timeout_ms, 0, {"0s", "none", "off", "inf", "never"}}};
    for (const auto &[name, field, wanted, spellings] : rows) {
        for (const char *spelling : spellings) {
            sandbox::Setting setting(name, spelling);
            settings_t settings = {};
            EXPECT_EQ(settings_read(&settings), REDOP_OK) << redop_last_error();
            EXPECT_EQ(settings.*field, wanted) << name << '=' << spelling;
        }
    }
}

TEST(Settings, TextIsPlainAndPathsMayStartAtHome) {
    sandbox::Setting home("HOME", "/home/me");
    for (auto [name, value, wanted] :
         {std::tuple{"REDOP_LOG", "True\r", "1"},
          {"REDOP_CACHE_DIR", "~/x", "/home/me/x"},
          {"REDOP_CACHE_DIR", "\"~\"\r", "/home/me"},
          {"REDOP_CACHE_DIR", "~root/x", "/root/x"},
          {"REDOP_CACHE_DIR", "~no such user/x", "~no such user/x"},
          {"REDOP_CACHE_DIR", "/a b/~/c~", "/a b/~/c~"},
          {"REDOP_PLUGINS", "~/a.so:~/b.so", "/home/me/a.so:/home/me/b.so"},
          {"REDOP_MAP", "sum = ~/a.c ", "sum = /home/me/a.c"},
          {"REDOP_NODE_ID", "~a\r", "~a"},
          {"NCCL_MAX_CTAS", "8\r", "8"}}) {
        sandbox::Setting setting(name, value);
        EXPECT_STREQ(setting_text(name), wanted);
    }
}

TEST(Settings, AreAllInTheManual) {
    std::string manual = sandbox::read(sandbox::source_dir / "docs/settings.md");
    size_t shared = 0;
    for (size_t i = 0; const setting_t *setting = setting_at(i); i++) {
        EXPECT_NE(manual.find('`' + std::string(setting->name) + '`'), std::string::npos)
            << setting->name;
        shared += setting->shared;
    }
    EXPECT_LE(shared, size_t{MAX_SHARED_SETTINGS});
}

TEST(Map, AnEntryForOneTypeBeatsOneForAll) {
    static op_map_t map;
    ASSERT_OK(map_read(&map, "max:bf16=absmax, max = max_nan ,sum=logsumexp,"));
    EXPECT_STREQ(map_find(&map, "max", REDOP_BF16), "absmax");
    EXPECT_STREQ(map_find(&map, "max", REDOP_F32), "max_nan");
    EXPECT_STREQ(map_find(&map, "sum", REDOP_I32), nullptr);
    EXPECT_STREQ(map_find(&map, "min", REDOP_F32), nullptr);
    for (auto [text, words] : {std::pair{"max", "has no ="},
                               {"maximum=max", "can be replaced"},
                               {"max=nope", "unknown op"},
                               {"max:f17=min", "unknown type"},
                               {"sum=/no/such.c", "/no/such.c"}})
        EXPECT_TRUE(refused(map_read(&map, text), REDOP_INVALID, words));
}

} // namespace
