// A libFuzzer target for the parsers of settings and sizes. Beyond not crashing, what they accept
// must be what an independent reading of the text gives.
#include <redop/redop.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>

extern "C" {
#include "base/settings.h"
#include "handle/map.h"
}

namespace {

void require(bool holds) {
    if (!holds)
        abort();
}

// Only for text that was accepted, so it need not judge the syntax beyond its alphabet.
void check_value(const std::string &text, long double unit, uint64_t value) {
    require(text.find_first_not_of("0123456789. KMGTIBkmgtib") == std::string::npos);
    long double exact = strtold(text.c_str(), nullptr) * unit;
    require(std::fabs(exact - value) <= 1 + exact * 0x1p-62L);
    require((exact == 0) == (value == 0));
}

void check_numbers(const std::string &text) {
    uint64_t value = 0, again = 0;
    if (parse_scaled(text.c_str(), 1000, &value))
        check_value(text, 1000, value);
    if (!parse_bytes(text.c_str(), &value))
        return;
    size_t letter = text.find_first_of("KMGTkmgt");
    size_t power =
        letter == std::string::npos ? 0 : 1 + std::string("kmgt").find(text[letter] | 32);
    check_value(text, std::ldexp(1.0L, 10 * power), value);
    require(parse_bytes(std::to_string(value).c_str(), &again) && again == value);
}

void check_setting(const setting_t &setting, const std::string &text) {
    settings_t settings;
    setenv(setting.name, text.c_str(), 1);
    redop_status_t status = settings_read(&settings);
    unsetenv(setting.name);
    if (status != REDOP_OK)
        return require(status == REDOP_INVALID && strstr(redop_last_error(), setting.name));
    uint64_t value;
    std::memcpy(&value, reinterpret_cast<char *>(&settings) + setting.offset, sizeof value);
    require(!setting.most || (value >= setting.least && value <= setting.most));
}

void check_map(const std::string &text) {
    static op_map_t map;
    if (text.find_first_of("./") != std::string::npos) // it would open whatever file that named
        return;
    if (map_read(&map, text.c_str()) != REDOP_OK)
        return require(strstr(redop_last_error(), "REDOP_MAP"));
    for (size_t i = 0; i < map.count; i++)
        require(text.find(map.entries[i].to) != std::string::npos);
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    const char *rest = reinterpret_cast<const char *>(data + 1);
    const std::string text(rest, strnlen(rest, size - 1));
    check_numbers(text);
    check_map(text);
    if (const setting_t *setting = setting_at(data[0] % 32))
        check_setting(*setting, text);
    return 0;
}
