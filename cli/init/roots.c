#include "cli/init/roots.h"

#include "base/log.h"
#include "data/setup/keys.h"
#include "data/sources/list_paths.h"
#include "data/sources/table_file.h"

static bool holds(const ImageList *images, const char *folder) {
    ImageList there = *images;
    there.root = (char *)folder;
    return folder && path_is_folder(folder) && list_is_in_root(&there);
}

// A folder with the list's name, as val/ beside val.txt, comes before the other set's root, which may have files of
// the same names. Empty if no key is needed, or none would help.
static PathText choose_root(const Table *table, const char *inherited) {
    const ImageList *images = &table->images;
    const char *ending = strrchr(path_name(images->path), '.');
    const PathText own = path_above(images->path), namesake = path_with_ending(images->path, ending ? ending : "", "");
    PathText found = {""};
    if (!images->count || !images->root)
        return found;
    if (holds(images, own.text))
        return inherited ? own : found;
    if (holds(images, namesake.text))
        return namesake;
    if (holds(images, inherited))
        return found;
    if (table->found_root)
        return path_below("", images->root);
    return list_find_root(images, &found) == 1 ? found : (PathText){""};
}

// Whatever is wrong with the table is told when the set is opened.
static bool find_root(Config *config, const char *set_key, const char *root_key, Error *error) {
    const ConfigSection *section = config_section(config, "data");
    const char *path = config_value(section, set_key);
    DataSettings settings;
    if (!path || path_is_folder(path) || config_entry(section, root_key))
        return true;
    if (!settings_parse(section, &settings, error))
        return false;
    Table table;
    log_mute(true);
    (void)table_read(&table, path, &(TableRequest){.keys = &settings, .finds_root = true}, &(Error){0});
    log_mute(false);
    const PathText root = choose_root(&table, settings.root);
    table_free(&table);
    return !*root.text || config_set(config, "data", root_key, root.text, error);
}

bool roots_find(Config *config, Error *error) {
    return find_root(config, "train", "root", error) && find_root(config, "test", "test_root", error);
}
