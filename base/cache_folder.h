// Where ctrain keeps what it has measured of this machine.
#pragma once

// $CTRAIN_CACHE_DIR, or else ctrain's folder of the user's cache. The caller frees it. NULL if there is none.
char *cache_folder(void);
// Writes a file of the cache, and makes its folder. A failure only costs time, so it is logged as "The next run will
// `repeat` again". Does nothing if the path or the text is NULL.
void cache_folder_write(const char *path, const char *text, const char *repeat);
