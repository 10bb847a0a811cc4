// Data, ImageData, Python and Input layers to [data] and the batch sizes.
#include "interop/caffe/layer_types.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MEANS = 4 };

// What one phase's layer says.
typedef struct {
    TextField *layer;
    bool listed; // an ImageData layer
    const char *source, *root, *mean_file;
    int64_t batch_size, crop, height, width, channels;
    double scale, means[MAX_MEANS];
    size_t mean_count;
    bool mirror;
} Source;

static void take_transform(Translation *t, TextField *transform, Source *source) {
    source->scale = take_real(t, transform, "scale", source->scale);
    source->mirror = take_bool(t, transform, "mirror", source->mirror);
    source->crop = take_integer(t, transform, "crop_size", source->crop, 0);
    source->mean_file = take_text(t, transform, "mean_file", source->mean_file);
}

static void take_settings(Translation *t, TextField *settings, Source *source) {
    static const char *const backends[] = {"LEVELDB", "LMDB", NULL};
    source->source = take_text(t, settings, "source", "");
    source->batch_size = take_integer(t, settings, "batch_size", source->listed, 1);
    if (!*source->source || source->batch_size == 0)
        refuse(t, source->layer, "the data layer needs a `source` and a `batch_size`; add them");
    if (source->listed) {
        source->root = take_text(t, settings, "root_folder", "");
        source->height = take_integer(t, settings, "new_height", 0, 0);
        source->width = take_integer(t, settings, "new_width", 0, 0);
        source->channels = take_bool(t, settings, "is_color", true) ? 3 : 1;
        take_idle(settings, (const char *[]){"shuffle", "rand_skip", NULL});
        return;
    }
    take_idle(settings, (const char *[]){"prefetch", "rand_skip", "force_encoded_color", "shuffle", NULL});
    const TextField *backend = take(t, settings, "backend");
    if (take_choice(t, settings, "backend", backends, 0) == 0)
        refuse(t, backend ? backend : source->layer,
               "%s is a LevelDB source%s, and ctrain reads LMDB; convert it with `ctrain pack LIST -o DB` or Caffe's "
               "`convert_imageset --backend=lmdb` (docs/caffe.md also copies records), then write `backend: LMDB`",
               source->source, backend ? "" : " (Caffe's default `backend`)");
}

static Source take_source(Translation *t, TextField *layer) {
    const CaffeLayerType *type = take_layer_type(t, layer);
    Source source = {
        .layer = layer, .listed = strcmp(type->type, "ImageData") == 0, .mean_file = "", .root = "", .scale = 1};
    TextField *settings = take_message(t, layer, type->settings),
              *transform = take_message(t, layer, "transform_param");
    take_transform(t, transform, &source);
    if (strcmp(layer->name, "layers") == 0)
        take_transform(t, settings, &source);
    for (TextField *mean = NULL; (mean = take_next(transform, "mean_value", mean));) {
        if (source.mean_count == MAX_MEANS || *source.mean_file)
            refuse(t, mean, "give either a `mean_file` or a `mean_value` for each of at most %d channels", MAX_MEANS);
        else
            source.means[source.mean_count++] = field_real(t, mean);
    }
    if (take_bool(t, transform, "force_color", false))
        source.channels = 3;
    if (take_bool(t, transform, "force_gray", false))
        source.channels = 1;
    take_settings(t, settings, &source);
    return source;
}

// The name of a field that ctrain has once for both phases, and the layers differ in; or NULL.
static const char *find_difference(const Source *a, const Source *b) {
    const struct {
        bool same;
        const char *name;
    } fields[] = {
        {a->listed == b->listed, "type"},
        {a->scale == b->scale, "scale"},
        {a->crop == b->crop || !b->crop, "crop_size"},
        {!a->mean_count == !b->mean_count, "mean_value"},
        {!*a->mean_file == !*b->mean_file, "mean_file"},
        {a->height == b->height && a->width == b->width, "new_height and new_width"},
        {a->channels == b->channels, "force_color, force_gray or is_color"},
    };
    for (size_t i = 0; i < LENGTH(fields); i++)
        if (!fields[i].same)
            return fields[i].name;
    return NULL;
}

// Differences that change no update.
static void note_test_differences(Translation *t, const Source *train, const Source *test) {
    bool same_mean = train->mean_count == test->mean_count && strcmp(train->mean_file, test->mean_file) == 0;
    for (size_t i = 0; same_mean && i < train->mean_count; i++)
        same_mean = train->means[i] == test->means[i];
    if (!same_mean)
        note(t, "Caffe subtracts another mean in this net's tests; ctrain's use that of training.");
    if (train->crop != test->crop)
        note(t,
             "Caffe does not crop this net's test images; ctrain takes the centre of any that are larger than `crop`.");
    if (test->mirror)
        note(t, "Caffe mirrors this net's test images at random; ctrain never mirrors in tests.");
}

static void put_shape(Translation *t, const Source *source) {
    int64_t channels = source->listed ? source->channels : 0;
    if (source->mean_count > 1)
        channels = (int64_t)source->mean_count;
    const int64_t height = source->crop ? source->crop : source->height;
    const int64_t width = source->crop ? source->crop : source->width;
    t->input = (Shape){(size_t)channels, (size_t)height, (size_t)width};
    t->input_rank = 4;
    if (channels && height && width)
        put(t, "data", "shape", "%" PRId64 "x%" PRId64 "x%" PRId64, channels, height, width);
    else
        note(t, "The shape is read from the data. To check or time the net without it, add --set data.shape=CxHxW.");
}

// As OpenCV reads and scales images for Caffe.
static void put_decoding(Translation *t) {
    put(t, "data", "antialias", "false");
    put(t, "data", "alpha", "drop");
    put(t, "data", "high_byte", "true");
}

static void put_transform(Translation *t, const Source *source) {
    put_decoding(t);
    // Caffe turns an encoded record upright only if it is told its channels.
    if (!source->channels)
        put(t, "data", "exif", "false");
    if (source->listed) {
        put_path(t, "data", "root", *source->root ? source->root : ".");
        put(t, "data", "channel_order", "bgr");
    }
    put_real(t, "data", "channels", (double)source->channels, 0);
    if (source->height && source->width)
        put(t, "data", "resize", "%" PRId64 "x%" PRId64, source->height, source->width);
    if (*source->mean_file)
        put_path(t, "data", "mean_file", source->mean_file);
    for (size_t i = 0; i < source->mean_count; i++)
        put_more(t, "data", "mean", "%.9g", source->means[i]);
    put_real(t, "data", "scale", source->scale, 1);
    put_real(t, "data", "crop", (double)source->crop, 0);
    if (source->mirror)
        put(t, "data", "mirror", "true");
}

static void put_batch_size(Translation *t, int64_t batch_size) {
    t->batch_size = batch_size;
    put(t, "train", "batch_size", "%" PRId64, batch_size * t->iter_size);
    put_real(t, "train", "micro_batches", (double)t->iter_size, 1);
}

void translate_data(Translation *t, TextField *train, TextField *test) {
    const Source first = take_source(t, train ? train : test), second = test ? take_source(t, test) : first;
    const char *difference = find_difference(&first, &second);
    if (difference)
        refuse(t, second.layer, "`%s` differs from the training layer's on line %zu; give both phases the same",
               difference, first.layer->line);
    t->trains = true;
    put_batch_size(t, first.batch_size);
    put_real(t, "train", "test_batch_size", (double)second.batch_size, (double)(first.batch_size * t->iter_size));
    put(t, "data", "format", first.listed ? "folder" : "lmdb");
    put_shape(t, &first);
    if (train)
        put_path(t, "data", "train", first.source);
    if (test)
        put_path(t, "data", "test", second.source);
    put_transform(t, &first);
    if (strcmp(first.root, second.root) != 0)
        put_path(t, "data", "test_root", *second.root ? second.root : ".");
    if (test)
        note_test_differences(t, &first, &second);
}

// Caffe's segmenters take colours in OpenCV's order, whatever reads the files.
static void put_mask_folders(Translation *t) {
    t->masks = true;
    put(t, "data", "format", "folder");
    put(t, "data", "label_kind", "mask");
    put(t, "data", "channel_order", "bgr");
}

// The numbers after a key in a Python dictionary's text, as in "{'mean': (104, 117, 123)}". Returns their count.
static size_t find_numbers(const char *text, const char *key, double values[MAX_MEANS]) {
    const char *at = strstr(text, key);
    while (at && (at == text || !strchr("'\"", at[-1]) || at[strlen(key)] != at[-1]))
        at = strstr(at + 1, key);
    if (!at)
        return 0;
    at += strlen(key) + 1;
    size_t count = 0;
    for (char *end = NULL; count < MAX_MEANS; at = end, count++) {
        at += strspn(at, count ? ", " : ": ([");
        values[count] = strtod(at, &end);
        if (end == at || !isfinite(values[count]))
            break;
    }
    return count;
}

void translate_python_data(Translation *t, TextField *train, TextField *test) {
    TextField *settings = take_message(t, train ? train : test, "python_param");
    const char *parameters = take_text(t, settings, "param_str", "");
    take_whole(settings);
    take_whole(take_message(t, test, "python_param"));
    double numbers[MAX_MEANS];
    const bool has_size =
        find_numbers(parameters, "batch_size", numbers) == 1 && numbers[0] >= 1 && numbers[0] <= INT32_MAX;
    t->trains = true;
    t->input_rank = 4;
    put_batch_size(t, has_size ? (int64_t)numbers[0] : 1);
    put_mask_folders(t);
    put_path(t, "data", "train", "train/images");
    put_path(t, "data", "train_labels", "train/masks");
    if (test) {
        put_path(t, "data", "test", "test/images");
        put_path(t, "data", "test_labels", "test/masks");
    }
    const size_t means = find_numbers(parameters, "mean", numbers);
    for (size_t i = 0; i < means; i++)
        put_more(t, "data", "mean", "%.9g", numbers[i]);
    t->input.c = means > 1 ? means : 0;
    note(t, "Caffe reads this net's data with Python code, which ctrain cannot run. Point the paths in [data] at your "
            "folders of images and masks, and add a `crop` if the images differ in size.");
    note(t, "[data] assumes BGR values from 0 to 255%s; correct that if the code does otherwise.",
         means ? ", less the `mean` in `param_str`" : " and no `mean`");
}

// Whether the second input is N×1×H×W or N×H×W, with the first one's height and width.
static bool second_input_is_map(Translation *t, TextField *message) {
    TextField *shape = take_nth(message, "shape", 1);
    if (!shape)
        shape = take_nth(message, "input_shape", 1);
    int64_t sizes[4];
    size_t rank = 0;
    for (const TextField *dim; rank < LENGTH(sizes) &&
                               (dim = shape ? take_nth(shape, "dim", rank) : take_nth(message, "input_dim", 4 + rank));
         rank++)
        sizes[rank] = field_integer(t, dim, 0);
    return (rank == 3 || (rank == 4 && sizes[1] == 1)) && shape_pixels(t->input) > 1 &&
           (size_t)sizes[rank - 2] == t->input.h && (size_t)sizes[rank - 1] == t->input.w;
}

// Only the first input has a shape in ctrain; a second one is the label.
void translate_input(Translation *t, TextField *message, bool may_segment) {
    TextField *shape = take_next(message, "shape", NULL);
    if (!shape)
        shape = take_next(message, "input_shape", NULL);
    int64_t sizes[4] = {0, 1, 1, 1};
    size_t rank = 0;
    TextField *holder = shape ? shape : message;
    for (TextField *dim = NULL; (dim = take_next(holder, shape ? "dim" : "input_dim", dim)); rank++)
        if (rank < LENGTH(sizes))
            sizes[rank] = field_integer(t, dim, 1);
    if (rank != 2 && rank != 4 && (shape || rank != 8))
        refuse(t, holder, "the input has %zu axes; give it the four N, C, H and W, or the two N and C", rank);
    take_idle(message, (const char *[]){"shape", "input_shape", NULL});
    put_batch_size(t, sizes[0]);
    t->input = (Shape){(size_t)sizes[1], (size_t)sizes[2], (size_t)sizes[3]};
    t->input_rank = min_size(rank, 4);
    if (may_segment && second_input_is_map(t, message))
        put_mask_folders(t);
    else
        put(t, "data", "format", "lmdb");
    put(t, "data", "shape", "%" PRId64 "x%" PRId64 "x%" PRId64, sizes[1], sizes[2], sizes[3]);
    put_decoding(t);
    note(t, "This net names no data. To predict, add to [data] the `mean` or `mean_file` and the `scale` that it was "
            "trained with.");
}
