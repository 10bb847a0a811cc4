#include "data/sources/pack_notes.h"

#include "base/file.h"
#include "config/options.h"
#include "data/sources/lmdb_file.h"

#define CLASSES_FILE "classes.txt"
#define BGR_FILE "channels-bgr" // empty
#define SETTINGS_FILE "pack.ini"

static const Option pack_options[] = {
    {"resize", OPTION_PAIR, offsetof(PackNotes, resize), .min = 1, .max = 16384},
    {"antialias", OPTION_BOOL, offsetof(PackNotes, antialias), .preset = "true"},
    {"white_level", OPTION_REAL, offsetof(PackNotes, white_level), .max = 1e38},
    {0},
};

bool pack_name_is_taken(const char *name) {
    static const char *const names[] = {LMDB_DATA_FILE, LMDB_LOCK_FILE, CLASSES_FILE, BGR_FILE, SETTINGS_FILE};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

bool pack_notes_read(const char *database, PackNotes *notes, Error *error) {
    const PathText place = lmdb_place(database), path = path_below(place.text, SETTINGS_FILE);
    *notes = (PackNotes){.bgr = path_exists_in(place.text, BGR_FILE), .antialias = true};
    notes->packed = notes->bgr || path_exists(path.text) || path_exists_in(place.text, CLASSES_FILE);
    if (!path_exists(path.text))
        return true;
    Config config;
    if (!config_read(&config, path.text, error))
        return false;
    const ConfigSection *const section = config_section(&config, "pack");
    const bool ok = section ? options_parse(section, &(OptionGroup){pack_options, notes}, 1, error)
                            : fail_input(error, "%s: there is no [pack] section; pack the database again", path.text);
    config_free(&config);
    notes->white_level = (float)notes->white_level; // `pack` printed a float
    return ok;
}

bool packed_class_names(const char *database, ClassNames *names, Error *error) {
    const PathText path = path_below(lmdb_place(database).text, CLASSES_FILE);
    return !path_exists(path.text) || class_names_read(path.text, names, error);
}

bool pack_notes_write(LmdbWriter *writer, const PackNotes *notes, const char *class_names, Error *error) {
    char resize[64] = "", white[48] = "", settings[256];
    if (notes->resize.h)
        snprintf(resize, sizeof resize, "resize = %zux%zu\n", notes->resize.h, notes->resize.w);
    if (notes->white_level > 0)
        snprintf(white, sizeof white, "white_level = %.9g\n", notes->white_level);
    snprintf(settings, sizeof settings, "; What `ctrain pack` did to the images.\n[pack]\n%santialias = %s\n%s", resize,
             notes->antialias ? "true" : "false", white);
    return lmdb_writer_add_file(writer, SETTINGS_FILE, settings, strlen(settings), error) &&
           (!notes->bgr || lmdb_writer_add_file(writer, BGR_FILE, "", 0, error)) &&
           (!class_names || lmdb_writer_add_file(writer, CLASSES_FILE, class_names, strlen(class_names), error));
}
