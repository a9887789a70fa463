/* The ways in which people write a setting's value. settings.h has those for numbers and sizes. */
#ifndef REDOP_BASE_SPELLING_H
#define REDOP_BASE_SPELLING_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The place of `text` among choices separated by |, or -1. Where one choice is "0" or "off", any
 * word for no means it, and any word for yes means "1" or else the first. */
int find_choice(const char *text, const char *choices);

/* Seconds, or a number and a unit, or a word for no limit, which gives 0. */
bool parse_milliseconds(const char *text, uint64_t *value);

/* Writes `text` with the ~ of each path expanded. A path starts the text, or follows the colon of
 * REDOP_PLUGINS or the = of REDOP_MAP. */
void write_paths(FILE *out, const char *text);

#endif
