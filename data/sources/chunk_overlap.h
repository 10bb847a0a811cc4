// Finding the chunks that two lists have in common.
#pragma once

#include "data/sources/chunk_list.h"

// Removes from `list` the chunks that `others` has too: the same file by any path, its twin with or without ".gz", or a
// copy. Measures both lists. False if memory ran out.
bool chunk_list_subtract(ChunkList *list, ChunkList *others);
