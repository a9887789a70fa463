#include "exact/host.h"

#include "base/library.h"
#include "base/settings.h"
#include "base/util.h"
#include "cpu/float_mode.h"
#include "cpu/isa.h"
#include "exact/blocks.h"
#include "kernels/exact/round.h"

static block_adder_t *add_block;

static redop_status_t choose_adder(void) {
    settings_t settings;
    TRY(settings_read(&settings));
    add_block = block_adder((int)min_size(settings.cpu_isa, (size_t)isa_widest()));
    return REDOP_OK;
}

/* Each word passes its carry to the next and no further, so the loop has no chain. */
static redop_exact_t carried(const redop_exact_t *sum) {
    redop_exact_t result;
    const int64_t *words = sum->words;
    result.words[0] = exact_kept(words[0], 0);
    for (int i = 1; i < EXACT_DIGITS - 1; i++)
        result.words[i] = exact_kept(words[i], 0) + exact_passed(words[i - 1], 0);
    for (int i = EXACT_DIGITS - 1; i < EXACT_WORDS; i++)
        result.words[i] = exact_kept(words[i], i) + exact_passed(words[i - 1], i - 1);
    return result;
}

redop_status_t exact_host_add(redop_exact_t *sum, const exact_terms_t *terms) {
    const size_t between_carries = (size_t)1 << 20, size = exact_format_size(terms->format);
    static load_once_t once = LOAD_ONCE_INIT;
    TRY(load_once(&once, choose_adder));
    float_mode_t mode = float_mode_enter();
    for (size_t at = 0; at < terms->count; at += BLOCK_TERMS) {
        exact_terms_t rest = {terms->x + at * size, terms->y ? terms->y + at * size : NULL,
                              terms->count - at, terms->format};
        add_block(sum->words, &rest);
        if (at && at % between_carries == 0)
            *sum = carried(sum);
    }
    float_mode_leave(&mode);
    *sum = carried(sum);
    return REDOP_OK;
}

void exact_host_merge(redop_exact_t *sum, const redop_exact_t *other) {
    *sum = carried(sum);
    if (!other)
        return;
    redop_exact_t addend = carried(other);
    for (int i = 0; i < EXACT_WORDS; i++)
        sum->words[i] += addend.words[i];
}

double exact_host_round(const redop_exact_t *sum, uint64_t divisor) {
    exact_magnitude_t magnitude;
    int first = 0, last = EXACT_DIGITS - 1;
    while (first <= last && !sum->words[first])
        first++;
    while (last > first && !sum->words[last])
        last--;
    return exact_round(sum->words, first, last, divisor, &magnitude);
}
