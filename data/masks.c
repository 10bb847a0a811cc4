#include "data/masks.h"

#include "data/checks/mask_labels.h"
#include "data/setup/setup.h"
#include "data/sources/idx.h"

Pair data_mask_offer(const Data *data) {
    return data->mask_offer;
}

bool data_take_masks(Data *data, Error *error) {
    if (data->scheme.kind == LABELS_MASK)
        return true;
    data->scheme.kind = LABELS_MASK;
    data->mask_offer = (Pair){0};
    data->moved_maps.status = STATUS_OK;
    data->section = NULL; // these lasted only through data_open
    data->request.notes = (DataNotes){0};
    for (size_t set = 0; set < SET_COUNT; set++)
        if (data->sources[set] && !idx_take_masks(data->sources[set], error))
            return false;
    return pipeline_take_masks(&data->pipeline, NULL, error) && masks_settle(data, error);
}

bool data_mask_void_label(const Data *data, int32_t *label) {
    for (size_t set = 0; set < SET_COUNT; set++) {
        if (data->masks.classes == 2 && mask_labels_mix_1_and_255(&data->censuses[set].masks))
            return false; // 255 may be the object, and the check of the labels asks
        const MaskMap *const map = &data->censuses[set].masks.map;
        for (size_t i = 0; i < map->shades.count; i++) {
            *label = mask_map_tally(map, i)->label;
            if (*label != MASK_PADDING && (size_t)*label >= data->masks.classes &&
                (*label < 0 || is_void_label(*label)))
                return true;
        }
    }
    return false;
}

const char *data_proposed_classes(const Data *data) {
    return data->proposed_classes;
}
