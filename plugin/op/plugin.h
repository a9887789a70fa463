#ifndef REDOP_OP_PLUGIN_H
#define REDOP_OP_PLUGIN_H

#include "base/error.h"

/* Loads each plugin of a colon-separated list, which may be NULL. */
redop_status_t plugins_load_listed(const char *list);

#endif
