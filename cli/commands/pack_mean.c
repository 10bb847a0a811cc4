#include "cli/commands/pack_mean.h"

#include "data/sources/pack_notes.h"
#include "formats/caffe_blob.h"

static bool spares_inputs(const OutputFile *output, const ImageList *list, Error *error) {
    if (!path_exists(output->path))
        return true;
    bool ok = output_file_spares(output, list->path, error);
    for (size_t i = 0; ok && i < list->count; i++) {
        char *const image = path_join(list->root, image_list_name(list, i));
        ok = image ? output_file_spares(output, image, error) : fail_memory(error);
        free(image);
    }
    return ok;
}

// Both paths are resolved.
static bool check_place(PackMean *mean, const char *database, Error *error) {
    const char *const name = path_name(mean->path);
    const size_t length = strlen(database);
    const bool within =
        strncmp(mean->path, database, length) == 0 && (!mean->path[length] || mean->path[length] == '/');
    mean->in_database = within && name == mean->path + length + 1 && !pack_name_is_taken(name);
    if (within && !mean->in_database)
        return fail_input(error, "%s: the database needs that place; give --mean another, such as %s/mean.binaryproto",
                          mean->path, database);
    char *const folder = path_folder(mean->path);
    const bool ok = (folder || fail_memory(error)) &&
                    (!pack_name_is_taken(name) || !path_exists_in(folder, "data.mdb") ||
                     fail_input(error, "%s: belongs to another database; give --mean another name", mean->path));
    free(folder);
    return ok;
}

bool pack_mean_check(PackMean *mean, const Flags *flags, const ImageList *list, Error *error) {
    char *const database = path_resolve(flags->out);
    mean->path = path_resolve(flags->mean);
    // The writer's name includes the database's path, so that the mean of another database is not replaced.
    if (!database || asprintf(&mean->writer, "pack %s", database) < 0)
        mean->writer = NULL;
    mean->output = (OutputFile){mean->path, mean->writer, flags->force};
    const bool ok = mean->path && mean->writer ? check_place(mean, database, error) : fail_memory(error);
    free(database);
    return ok && spares_inputs(&mean->output, list, error) && output_file_check(&mean->output, error);
}

bool pack_mean_open(PackMean *mean, Error *error) {
    return mean->in_database || atomic_file_open(&mean->file, mean->path, error);
}

bool pack_mean_add(PackMean *mean, Shape shape, const void *planes, bool floats, Error *error) {
    const size_t size = shape_size(shape);
    if (!mean->count++)
        mean->shape = shape;
    if (!shape_equal(shape, mean->shape))
        return fail_input(error,
                          "it is %zux%zu, but the first image is %zux%zu; --mean needs one size, so add --resize",
                          shape.h, shape.w, mean->shape.h, mean->shape.w);
    if (!mean->sums && !(mean->sums = calloc(size, sizeof *mean->sums)))
        return fail_memory(error);
    double *const restrict sums = mean->sums;
    for (size_t i = 0; floats && i < size; i++)
        sums[i] += (double)((const float *)planes)[i];
    for (size_t i = 0; !floats && i < size; i++)
        sums[i] += ((const uint8_t *)planes)[i];
    return true;
}

static bool store(PackMean *mean, const ProtoWriter *blob, LmdbWriter *database, Error *error) {
    if (mean->in_database)
        return lmdb_writer_add_file(database, path_name(mean->path), blob->data, blob->size, error);
    fwrite(blob->data, 1, blob->size, mean->file.stream);
    // Checked again, since a file may have appeared while the images were packed.
    if (!output_file_check(&mean->output, error) || !atomic_file_commit(&mean->file, error))
        return false;
    output_file_sign(&mean->output);
    return true;
}

bool pack_mean_write(PackMean *mean, LmdbWriter *database, Error *error) {
    const size_t size = shape_size(mean->shape);
    float *const values = malloc(size * sizeof *values);
    if (!values)
        return fail_memory(error);
    for (size_t i = 0; i < size; i++)
        values[i] = (float)(mean->sums[i] / (double)mean->count);
    ProtoWriter blob = {0};
    caffe_mean_put(&blob, mean->shape, values);
    free(values);
    const bool ok = blob.failed ? fail_memory(error) : store(mean, &blob, database, error);
    free(blob.data);
    return ok;
}

void pack_mean_close(PackMean *mean) {
    atomic_file_abandon(&mean->file);
    free(mean->path);
    free(mean->writer);
    free(mean->sums);
    *mean = (PackMean){0};
}
