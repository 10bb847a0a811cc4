#include "base/cache_folder.h"

#include "base/file.h"
#include "base/log.h"

#include <stdlib.h>
#include <string.h>

char *cache_folder(void) {
    const char *own = getenv("CTRAIN_CACHE_DIR"), *shared = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (own && *own)
        return strdup(own);
    if (shared && *shared == '/')
        return path_join(shared, "ctrain");
    return home && *home ? path_join(home, ".cache/ctrain") : NULL;
}

void cache_folder_write(const char *path, const char *text, const char *repeat) {
    Error error;
    if (path && text && !(folder_make(path_above(path).text, &error) && file_write(path, text, strlen(text), &error)))
        log_info("The next run will %s again, unless CTRAIN_CACHE_DIR names a folder to write in (%s)", repeat,
                 error.message);
}
