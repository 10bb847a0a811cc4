#include "data/sources/found_files.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/key_table.h"
#include "base/log.h"
#include "data/sources/image_list.h"
#include "formats/image.h"

#include <strings.h>

static bool has_listed_ending(const char *name, const char *endings) {
    const char *const dot = strrchr(path_name(name), '.');
    for (size_t length = 0; dot && *(endings += length + strspn(endings + length, " ,.*"));) {
        length = strcspn(endings, " ,");
        if (strlen(dot + 1) == length && strncasecmp(dot + 1, endings, length) == 0)
            return true;
    }
    return false;
}

FoundKind found_file_kind(const char *root, const char *name, const char *endings) {
    if (endings)
        return has_listed_ending(name, endings) ? FOUND_IMAGE : FOUND_OTHER;
    if (strchr(path_name(name), '.'))
        return image_name_is_known(name) ? FOUND_IMAGE : image_name_is_unread(name) ? FOUND_UNREAD_IMAGE : FOUND_OTHER;
    const PathText path = path_below(root, name); // downloads often have no ending
    if (!path_exists(path.text))
        return FOUND_BROKEN_LINK;
    return file_type_in(file_type(path.text), KINDS_IMAGE) ? FOUND_IMAGE : FOUND_OTHER;
}

uint64_t found_stem_key(const char *name) {
    const char *const dot = strchr(path_name(name), '.');
    return digest_bytes(0, name, dot ? (size_t)(strrchr(dot, '.') - name) : strlen(name));
}

void strays_add(Strays *strays, const char *name) {
    size_t place = min_size(strays->count++, NAMED_FILES);
    for (; place && strcmp(name, strays->names[place - 1]) < 0; place--)
        if (place < NAMED_FILES)
            memcpy(strays->names[place], strays->names[place - 1], sizeof strays->names[place]);
    if (place < NAMED_FILES)
        snprintf(strays->names[place], sizeof strays->names[place], "%s", name);
}

StraysText strays_text(const Strays *strays) {
    const size_t count = strays->count;
    StraysText result;
    snprintf(result.text, sizeof result.text, "%s%s%s%s%s%s", strays->names[0], count > 1 ? ", " : "", strays->names[1],
             count > 2 ? ", " : "", strays->names[2], count > NAMED_FILES ? " and more" : "");
    return result;
}

void strays_warn(const char *path, const Strays *strays, const char *noun, const char *why) {
    if (strays->count)
        log_warning("%s: left out %zu %s%s %s: %s", path, strays->count, noun, strays->count == 1 ? "" : "s", why,
                    strays_text(strays).text);
}
