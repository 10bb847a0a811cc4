#include "base/cache_folder.h"

#include "base/file.h"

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
