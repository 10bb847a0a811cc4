#include "data/record_name.h"

#include "data/setup/setup.h"

#include <inttypes.h>

bool data_names_records(const Data *data) {
    return !data->pipeline.type->chunked;
}

static PathText image_path(const ImageList *images, size_t number) {
    return path_below(images->root, image_list_name(images, number));
}

PathText data_record_name(Data *data, DataSet set, uint64_t number) {
    Source *const source = data->sources[set];
    if (source->images)
        return image_path(source->images, number);
    PathText name;
    if (!source->type->name || !source->type->name(source, number, name.text))
        snprintf(name.text, sizeof name.text, "%" PRIu64, number);
    return name;
}

static bool list_has_file(const ImageList *list, const char *path) {
    for (size_t i = 0; list && i < list->count; i++)
        if (path_is_same(path, image_path(list, i).text))
            return true;
    return false;
}

bool data_has_image_file(const Data *data, const char *path) {
    for (size_t set = 0; set < SET_COUNT && path_exists(path); set++) {
        const Source *const source = data->sources[set];
        if (source && (list_has_file(source->images, path) || list_has_file(source->masks, path)))
            return true;
    }
    return false;
}
