/* NCCL's settings, read by NCCL's rules. NCCL copies NCCL_CONF_FILE (or ~/.nccl.conf) and
 * /etc/nccl.conf into the environment as soon as it is asked for a unique id or a communicator, so
 * call these only after that. */
#ifndef REDOP_NCCL_SETTINGS_H
#define REDOP_NCCL_SETTINGS_H

#include <stdint.h>

/* From now on, asks NCCL's environment plugin, if it has one. NCCL must have made a communicator,
 * and so have started the plugin. */
void nccl_settings_follow_plugin(void);

/* NULL if unset. To NCCL an empty text is a value. */
const char *nccl_setting_text(const char *name);

/* `fallback` if unset, empty or out of range. As in NCCL, 0x10 and 020 are 16, whatever follows the
 * digits is ignored, and a word is 0. */
int64_t nccl_setting_integer(const char *name, int64_t fallback);

#endif
