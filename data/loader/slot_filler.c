#include "data/loader/slot_filler.h"

#include "base/random.h"
#include "data/sources/chunk.h"
#include "data/transforms/augment.h"

enum { DRAW_RECORD, DRAW_STAND_IN, DRAW_SYMMETRY, DRAW_MIX_KIND, DRAW_MIX };
enum { SYMMETRIES = 8 };

void slot_filler_free(SlotFiller *filler) {
    workspace_free(&filler->workspace);
    bytes_free(&filler->pair);
}

void batch_slot_copy(const BatchLayout *layout, const BatchSlot *from, const BatchSlot *to) {
    memcpy(to->values, from->values, data_record_bytes(&layout->data));
    *to->transform = *from->transform;
    for (size_t i = 0; i < layout->target_count; i++)
        memcpy(to->targets[i], from->targets[i], target_record_bytes(&layout->targets[i]));
}

static uint64_t draw(const OrderedRound *round, size_t offset, uint64_t use) {
    return random_bits(random_bits(round->key, offset), use);
}

static size_t item_at(const OrderedRound *round, size_t offset) {
    return ((const uint32_t *)round->order.data)[offset];
}

// In training, another record of the round stands in for one that is skipped or in the test set, so that all others
// keep their places.
static ReadResult put_single(SlotFiller *filler, const OrderedRound *round, size_t offset, const BatchSlot *slot,
                             Error *error) {
    const size_t stand_in = draw(round, offset, DRAW_STAND_IN) % round->count;
    for (size_t attempt = 0; attempt <= round->count; attempt++) {
        const size_t item = item_at(round, attempt ? (stand_in + attempt) % round->count : offset);
        Record record;
        ReadResult result = source_read(filler->source, &round->round, item, &filler->workspace.record, &record, error);
        if (result == READ_OK && filler->training && overlap_catches(filler->overlap, &record))
            continue;
        if (result == READ_OK)
            result = prepare_record(filler->pipeline, &record, filler->training, draw(round, offset, DRAW_RECORD),
                                    &filler->workspace, slot, error);
        result = source_report(filler->source, &record, result, error);
        if (result != READ_SKIPPED || !filler->training)
            return result;
    }
    error_set(error, STATUS_INPUT,
              "%s: %zu records in a row cannot be read, or are in the test set; restore or remove them",
              filler->source->path, round->count);
    return READ_FAILED;
}

static bool is_ignored(const Pipeline *pipeline, const BatchSlot *slot) {
    for (size_t i = 0; !pipeline->label_width && i < pipeline->rule_count; i++)
        if (pipeline->rules[i].ignores &&
            pipeline->rules[i].ignore_label == ((const ClassLabel *)slot->targets[0])->label)
            return true;
    return false;
}

static void mix(const Pipeline *pipeline, const BatchSlot *slot, const BatchSlot *other, bool heads, uint64_t key) {
    const DataSettings *const settings = &pipeline->settings;
    const DataFormat *const format = &pipeline->format;
    const Rectangle view = visible_part(format, *slot->transform);
    if (is_ignored(pipeline, slot) || is_ignored(pipeline, other) || !view.h || !view.w)
        return;
    const float share = settings->cutmix > 0 && (heads || settings->mixup == 0)
                            ? mix_by_pasting(format, slot->values, other->values, view, settings->cutmix, key)
                            : mix_by_blending(format, slot->values, other->values, settings->mixup, key);
    if (!pipeline->label_width) {
        ClassLabel *const label = slot->targets[0];
        label->other = ((const ClassLabel *)other->targets[0])->label;
        label->mix = share;
    }
    float *const targets = slot->targets[0];
    for (size_t i = 0; i < pipeline->label_width; i++)
        targets[i] += share * (((const float *)other->targets[0])[i] - targets[i]);
}

// Offsets 2k and 2k + 1 are mixed with each other: so each is decoded once, and no batch size or rank changes a pair.
static ReadResult put_mixed(SlotFiller *filler, const OrderedRound *round, size_t offset, const BatchSlot *slot,
                            Error *error) {
    const BatchLayout layout = pipeline_layout(filler->pipeline, 2);
    if (!bytes_resize(&filler->pair, layout.bytes)) {
        (void)fail_memory(error);
        return READ_FAILED;
    }
    const BatchSlot pair[2] = {batch_slot(&layout, filler->pair.data, 0), batch_slot(&layout, filler->pair.data, 1)};
    const size_t even = offset & ~(size_t)1;
    const uint64_t pair_key = random_bits(round->key, even);
    if (filler->pair_key != pair_key) {
        filler->pair_key = 0;
        for (size_t i = 0; i < 2; i++)
            if (put_single(filler, round, (even + i) % round->count, &pair[i], error) != READ_OK)
                return READ_FAILED;
        filler->pair_key = pair_key;
    }
    batch_slot_copy(&layout, &pair[offset % 2], slot);
    mix(filler->pipeline, slot, &pair[1 - offset % 2], draw(round, offset, DRAW_MIX_KIND) % 2,
        draw(round, offset, DRAW_MIX));
    return READ_OK;
}

ReadResult slot_filler_put(SlotFiller *filler, const OrderedRound *round, size_t offset, const BatchSlot *slot,
                           Error *error) {
    const DataSettings *const settings = &filler->pipeline->settings;
    if (settings->format == FORMAT_LEELA) {
        const uint32_t symmetry =
            filler->training && settings->symmetry ? draw(round, offset, DRAW_SYMMETRY) % SYMMETRIES : 0;
        if (offset + 2 < round->count)
            round_expect_positions(&round->round, item_at(round, offset + 1), item_at(round, offset + 2));
        round_put_position(&round->round, item_at(round, offset), symmetry, settings->value_for, slot);
        return READ_OK;
    }
    const bool mixed = filler->training && (settings->mixup > 0 || settings->cutmix > 0);
    return (mixed ? put_mixed : put_single)(filler, round, offset, slot, error);
}
