#include "tools/bench/report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#include "base/util.h"
#include "tools/bench/machine.h"

static FILE *table, *json;
static bool needs_headings;
static size_t rows;

static void write_json_text(const char *text) {
    fputc('"', json);
    for (; *text; text++)
        fprintf(json,
                *text == '"' || *text == '\\' || (unsigned char)*text < ' ' ? "\\u%04x" : "%c",
                *text);
    fputc('"', json);
}

redop_status_t report_begin(const options_t *options) {
    if (machine.rank != 0)
        return REDOP_OK;
    if (options->json &&
        !(json = strcmp(options->json, "-") == 0 ? stdout : fopen(options->json, "we")))
        return FAIL(REDOP_SYSTEM, "cannot write %s: %s", options->json, strerror(errno));
    table = json == stdout ? NULL : stdout;
    char collectives[64] = "";
    for (int c = 0; c < COLLECTIVES; c++)
        if (options->collectives >> c & 1)
            list_append(collectives, sizeof collectives, collective_name((collective_t)c));
    const char *work = options->fold_sources ? "fold" : collectives;
    report_note("redop %s: %s, %d rank%s on %s", redop_version(), work, machine.ranks,
                machine.ranks == 1 ? "" : "s", machine.description);
    report_note("Median of %" PRIu64 " batches of %" PRIu64 " calls, on the slowest rank%s%s.",
                options->batches, options->iterations,
                options->graph_launches ? "; CUDA graphs" : "",
                options->registered ? "; registered buffers" : "");
    if (options->grouped > 1)
        report_note("Calls are in groups of %" PRIu64 ", and a time is that of one call.",
                    options->grouped);
    if (!json)
        return REDOP_OK;
    fprintf(json, "{\"version\": \"%s\", \"collective\": \"%s\", \"ranks\": %d, \"machine\": ",
            redop_version(), work, machine.ranks);
    write_json_text(machine.description);
    fprintf(json, ",\n \"graphs\": %s, \"registered\": %s,\n \"results\": [",
            options->graph_launches ? "true" : "false", options->registered ? "true" : "false");
    return REDOP_OK;
}

void report_note(const char *format, ...) {
    needs_headings = true;
    if (!table)
        return;
    va_list values;
    va_start(values, format);
    fputs("# ", table);
    vfprintf(table, format, values);
    fputc('\n', table);
    va_end(values);
}

static void print_headings(const cell_t *cells, size_t count, bool units) {
    for (size_t i = 0; i < count; i++)
        if (cells[i].heading)
            fprintf(table, "%c%*s", i ? ' ' : '#', cells[i].width,
                    units ? cells[i].unit : cells[i].heading);
    fputc('\n', table);
}

static void print_cell(const cell_t *cell) {
    if (cell->style == 's' || isnan(cell->number))
        fprintf(table, " %*s", cell->width, cell->style == 's' ? cell->text : "N/A");
    else if (cell->style == 'e')
        fprintf(table, " %*.2e", cell->width, cell->number);
    else
        fprintf(table, " %*.*f", cell->width,
                cell->style == 'd'   ? 0
                : cell->number < 1e4 ? 2
                                     : 0,
                cell->number);
}

static void write_json_row(const cell_t *cells, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fprintf(json, "%s\"%s\": ", i ? ", " : rows ? ",\n  {" : "\n  {", cells[i].key);
        if (cells[i].style == 's')
            write_json_text(cells[i].text);
        else if (isfinite(cells[i].number))
            fprintf(json, cells[i].style == 'd' ? "%.0f" : "%.6g", cells[i].number);
        else
            fputs("null", json);
    }
    fputc('}', json);
}

void report_row(const cell_t *cells, size_t count) {
    if (table && needs_headings) {
        print_headings(cells, count, false);
        print_headings(cells, count, true);
    }
    for (size_t i = 0; table && i < count; i++)
        if (cells[i].heading)
            print_cell(&cells[i]);
    if (table) {
        fputc('\n', table);
        fflush(table);
    }
    if (json)
        write_json_row(cells, count);
    needs_headings = false;
    rows++;
}

redop_status_t report_end(uint64_t wrong) {
    report_note("Wrong values: %" PRIu64 " %s", wrong, wrong ? "FAILED" : "OK");
    if (!json)
        return REDOP_OK;
    fprintf(json, "],\n \"wrong\": %" PRIu64 "}\n", wrong);
    if ((json == stdout ? fflush(json) : fclose(json)) != 0)
        return FAIL(REDOP_SYSTEM, "cannot write the JSON: %s", strerror(errno));
    return REDOP_OK;
}
