#include "dropin/common/policy.h"

#include "base/library.h"
#include "base/log.h"

policy_t policy;

static redop_status_t read_settings(void) {
    settings_t settings;
    TRY(settings_read(&settings));
    policy.mode = settings.policy;
    policy.wire = settings.wire;
    policy.checks = settings.check;
    policy.gather_bytes = settings.gather_bytes;
    if (policy.mode == POLICY_OFF && settings.map)
        say("REDOP_MAP has no effect, because REDOP_POLICY is off");
    if (policy.mode == POLICY_OFF && settings.wire != WIRE_EXACT)
        say("REDOP_WIRE has no effect, because REDOP_POLICY is off");
    return map_read(&policy.map, policy.mode == POLICY_OFF ? NULL : settings.map);
}

redop_status_t policy_read(void) {
    static load_once_t once = LOAD_ONCE_INIT;
    return load_once(&once, read_settings);
}
