// Where ctrain keeps what it has measured of this machine.
#pragma once

// $CTRAIN_CACHE_DIR, or else ctrain's folder of the user's cache. The caller frees it. NULL if there is none.
char *cache_folder(void);
