#include "data/sources/pack_notes.h"

#include "base/file.h"
#include "config/options.h"
#include "data/sources/class_names.h"
#include "data/sources/lmdb_file.h"
#include "formats/datum.h"

#include <limits.h>

#define CLASSES_FILE "classes.txt"
#define BGR_FILE "channels-bgr" // empty
#define SETTINGS_FILE "pack.ini"

typedef struct {
    Pair resize;
    bool antialias;
    double white_level;
} PackSettings;

static const Option pack_options[] = {
    {"resize", OPTION_PAIR, offsetof(PackSettings, resize), .min = 1, .max = 16384},
    {"antialias", OPTION_BOOL, offsetof(PackSettings, antialias), .preset = "true"},
    {"white_level", OPTION_REAL, offsetof(PackSettings, white_level), .max = 1e38},
    {0},
};

bool pack_name_is_taken(const char *name) {
    static const char *const names[] = {LMDB_DATA_FILE, LMDB_LOCK_FILE, CLASSES_FILE, BGR_FILE, SETTINGS_FILE};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

// The path of a file in the database's folder. Returns whether it exists.
static bool find_note(const char *place, const char *name, char path[PATH_MAX]) {
    return (size_t)snprintf(path, PATH_MAX, "%s/%s", place, name) < PATH_MAX && path_exists(path);
}

static bool read_settings(const char *path, PackNotes *notes, Error *error) {
    Config config;
    if (!config_read(&config, path, error))
        return false;
    const ConfigSection *const section = config_section(&config, "pack");
    PackSettings settings = {0};
    const bool ok = section ? options_parse(section, &(OptionGroup){pack_options, &settings}, 1, error)
                            : fail_input(error, "%s: there is no [pack] section; pack the database again", path);
    config_free(&config);
    notes->resize = settings.resize;
    notes->aliased = !settings.antialias;
    notes->white_level = (float)settings.white_level;
    return ok;
}

bool pack_notes_read(const char *database, PackNotes *notes, Error *error) {
    char *const place = lmdb_place(database), path[PATH_MAX];
    if (!place)
        return fail_memory(error);
    const bool bgr = path_exists_in(place, BGR_FILE), has_settings = find_note(place, SETTINGS_FILE, path);
    *notes = (PackNotes){.packed = bgr || has_settings || path_exists_in(place, CLASSES_FILE), .bgr = bgr};
    free(place);
    return !has_settings || read_settings(path, notes, error);
}

bool packed_class_names(const char *database, char **names, Error *error) {
    char *const place = lmdb_place(database), path[PATH_MAX];
    const bool ok =
        place ? !find_note(place, CLASSES_FILE, path) || class_names_read(path, names, error) : fail_memory(error);
    free(place);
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
    const bool encoded = bytes && read_exactly(file->descriptor, bytes, first.size, first.offset, &ignored) &&
                         datum_parse(bytes, first.size, &datum, &ignored) && datum.kind == DATUM_ENCODED;
    free(bytes);
    lmdb_file_close(file);
    return encoded;
}

bool pack_notes_write(LmdbWriter *writer, const PackNotes *notes, const char *class_names, Error *error) {
    char resize[64] = "", white[48] = "", settings[256];
    if (notes->resize.h)
        snprintf(resize, sizeof resize, "resize = %zux%zu\n", notes->resize.h, notes->resize.w);
    if (notes->white_level > 0)
        snprintf(white, sizeof white, "white_level = %.9g\n", (double)notes->white_level);
    snprintf(settings, sizeof settings, "; What `ctrain pack` did to the images.\n[pack]\n%santialias = %s\n%s", resize,
             notes->aliased ? "false" : "true", white);
    return lmdb_writer_add_file(writer, SETTINGS_FILE, settings, strlen(settings), error) &&
           (!notes->bgr || lmdb_writer_add_file(writer, BGR_FILE, "", 0, error)) &&
           (!class_names || lmdb_writer_add_file(writer, CLASSES_FILE, class_names, strlen(class_names), error));
}
