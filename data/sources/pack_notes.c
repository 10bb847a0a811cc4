#include "data/sources/pack_notes.h"

#include "base/file.h"
#include "config/options.h"
#include "data/sources/image_list.h"
#include "data/sources/lmdb_file.h"
#include "formats/datum.h"

#include <unistd.h>

#define CLASSES_FILE "classes.txt"
#define BGR_FILE "channels-bgr" // empty
#define RECIPE_FILE "pack.ini"

typedef struct {
    Pair resize;
    bool antialias;
    double white_level;
} PackRecipe;

static const Option recipe_options[] = {
    {"resize", OPTION_PAIR, offsetof(PackRecipe, resize), .min = 1, .max = 16384},
    {"antialias", OPTION_BOOL, offsetof(PackRecipe, antialias), .preset = "true"},
    {"white_level", OPTION_REAL, offsetof(PackRecipe, white_level), .max = 1e38},
    {0},
};

bool pack_name_is_taken(const char *name) {
    static const char *const names[] = {LMDB_DATA_FILE, LMDB_LOCK_FILE, CLASSES_FILE, BGR_FILE, RECIPE_FILE};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

// Leaves `path` NULL if the database has no such file.
static bool find_note(const char *database, const char *name, char **path, Error *error) {
    char *const place = lmdb_place(database);
    *path = place ? path_join(place, name) : NULL;
    free(place);
    if (!*path)
        return fail_memory(error);
    if (!path_exists(*path)) {
        free(*path);
        *path = NULL;
    }
    return true;
}

static bool read_recipe(const char *path, PackNotes *notes, Error *error) {
    Config config;
    if (!config_read(&config, path, error))
        return false;
    const ConfigSection *const section = config_section(&config, "pack");
    PackRecipe recipe = {0};
    const bool ok = section ? options_parse(section, &(OptionGroup){recipe_options, &recipe}, 1, error)
                            : fail_input(error, "%s: there is no [pack] section; pack the database again", path);
    config_free(&config);
    notes->resize = recipe.resize;
    notes->aliased = !recipe.antialias;
    notes->white_level = (float)recipe.white_level;
    return ok;
}

bool pack_notes_read(const char *database, PackNotes *notes, Error *error) {
    char *classes = NULL, *mark = NULL, *recipe = NULL;
    bool ok = find_note(database, CLASSES_FILE, &classes, error) && find_note(database, BGR_FILE, &mark, error) &&
              find_note(database, RECIPE_FILE, &recipe, error);
    *notes = (PackNotes){.packed = classes || mark || recipe, .bgr = mark != NULL};
    ok = ok && (!recipe || read_recipe(recipe, notes, error));
    free(classes);
    free(mark);
    free(recipe);
    return ok;
}

bool packed_class_names(const char *database, char **names, Error *error) {
    char *path = NULL;
    const bool ok = find_note(database, CLASSES_FILE, &path, error) && (!path || class_names_read(path, names, error));
    free(path);
    return ok;
}

static bool keep_entry(void *context, const LmdbEntry *entry) {
    *(LmdbEntry *)context = *entry;
    return true;
}

bool lmdb_holds_pictures(const char *database) {
    Error ignored;
    PackNotes notes;
    if (pack_notes_read(database, &notes, &ignored) && notes.bgr)
        return true;
    LmdbFile *const file = lmdb_file_open(database, &ignored);
    LmdbEntry first = {0};
    const LmdbWalk walk = {.count = 1, .visit = keep_entry, .context = &first};
    void *const bytes = file && lmdb_file_walk(file, &walk, &ignored) ? malloc(first.size + 1) : NULL;
    Datum datum;
    const bool encoded = bytes &&
                         pread(file->descriptor, bytes, first.size, (off_t)first.offset) == (ssize_t)first.size &&
                         datum_parse(bytes, first.size, &datum, &ignored) && datum.kind == DATUM_ENCODED;
    free(bytes);
    lmdb_file_close(file);
    return encoded;
}

bool pack_notes_write(LmdbWriter *writer, const PackNotes *notes, const char *class_names, Error *error) {
    char resize[64] = "", white[48] = "", recipe[256];
    if (notes->resize.h)
        snprintf(resize, sizeof resize, "resize = %zux%zu\n", notes->resize.h, notes->resize.w);
    if (notes->white_level > 0)
        snprintf(white, sizeof white, "white_level = %.9g\n", (double)notes->white_level);
    snprintf(recipe, sizeof recipe, "; What `ctrain pack` did to the images.\n[pack]\n%santialias = %s\n%s", resize,
             notes->aliased ? "false" : "true", white);
    return lmdb_writer_add_file(writer, RECIPE_FILE, recipe, strlen(recipe), error) &&
           (!notes->bgr || lmdb_writer_add_file(writer, BGR_FILE, "", 0, error)) &&
           (!class_names || lmdb_writer_add_file(writer, CLASSES_FILE, class_names, strlen(class_names), error));
}
