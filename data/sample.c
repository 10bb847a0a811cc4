// What the records themselves settle: their channels and their size.
#include "data/image_list.h"
#include "data/internal.h"
#include "data/mean_image.h"

#include "base/file.h"

// The first record that can be read. Its shape has 3 channels if any of a spread of the images has colour.
static bool source_sample(Source *source, Workspace *workspace, Record *sample, Pair *common_size, Error *error) {
    Round round = {0};
    ReadResult result = source_load_round(source, &(RoundRequest){0}, &round, error) ? READ_OK : READ_FAILED;
    bool found = false;
    for (size_t item = 0; result != READ_FAILED && item < round.count;
         item += found ? divide_up(round.count, SAMPLED_IMAGES) : 1) {
        Record record;
        result = source_read(source, &round, item, &workspace->record, &record, error);
        result = source_report(source, &record, result, error);
        if (result != READ_OK)
            continue;
        if (!found) {
            *sample = record;
            *common_size = (Pair){record.shape.h, record.shape.w};
        }
        found = true;
        if (record.shape.h != common_size->h || record.shape.w != common_size->w)
            *common_size = (Pair){0};
        if (sample->encoded && record.encoded)
            sample->shape.c = max_size(sample->shape.c, record.shape.c);
    }
    round_free(&round);
    return result != READ_FAILED && found;
}

static bool find_mean_image(Recipe *recipe, const ConfigSection *section, const DataRequest *request, Error *error) {
    const char *const path = recipe->settings.mean_file;
    if (path && request->notes.mean_image)
        return mean_image_parse(request->notes.mean_image, &recipe->format.stored, &recipe->mean_image, error);
    if (!path || (request->use == DATA_FOR_SHAPES && !path_exists(path)))
        return true;
    return data_require_path(section, "mean_file", path, error) &&
           mean_image_read(path, &recipe->format.stored, &recipe->mean_image, error);
}

bool data_make_recipe(Data *data, const ConfigSection *section, const DataRequest *request, Error *error) {
    const DataSettings *const settings = &data->recipe.settings;
    const bool boards = settings->format == FORMAT_LEELA;
    Source *const first = boards ? NULL : data->sources[data->sources[SET_TRAIN] ? SET_TRAIN : SET_TEST];
    Record sample = {0};
    if (first && !source_sample(first, &data->workspace, &sample, &data->record_size, error))
        return false;
    Recipe *const recipe = &data->recipe;
    return find_mean_image(recipe, section, request, error) &&
           recipe_make(recipe, section, first ? &sample : NULL, request->use, error) &&
           (!recipe->mean_image || (recipe->mean_text = mean_image_text(recipe->format.stored, recipe->mean_image)) ||
            fail_memory(error));
}

bool data_pin_config(const Data *data, Config *config, Error *error) {
    const Recipe *const recipe = &data->recipe;
    const DataSettings *const settings = &recipe->settings;
    if (!settings->shape.c && !config_set(config, "data", "shape", shape_name(recipe->format.shape).text, error))
        return false;
    if (settings->format != FORMAT_LEELA && recipe->format.shape.c == 3 &&
        !config_set(config, "data", "channel_order", channel_order_names[settings->channel_order], error))
        return false;
    char text[48];
    snprintf(text, sizeof text, "%zu", recipe->label_width);
    if (recipe->label_width && !config_set(config, "data", "label_width", text, error))
        return false;
    const bool told = settings->image_size.h || settings->resize.h || settings->resized_crop > 0 || !settings->crop.h;
    snprintf(text, sizeof text, "%zux%zu", data->record_size.h, data->record_size.w);
    return told || !data->record_size.h || config_set(config, "data", "image_size", text, error);
}

bool data_put_image(Data *data, const char *path, const BatchLayout *layout, void *batch, size_t index, Error *error) {
    const BatchSlot slot = batch_slot(layout, batch, index);
    ClassLabel unused;
    Buffer *const file = &data->workspace.record.stored;
    Record record = {0};
    if (!image_file_read(".", path, file, error) ||
        record_from_image(&record, file->data, file->size, error) != READ_OK ||
        prepare_record(&data->recipe, &record, false, 0, &data->workspace,
                       &(BatchSlot){slot.values, slot.transform, {&unused}}, error) != READ_OK)
        return fail_within(error, "%s", path);
    return true;
}
