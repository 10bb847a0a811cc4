// Reads whatever `format = folder` takes: a CSV table, a list or class folders. docs/tables.md has the rules.
#pragma once

#include "data/sources/table.h"

// Needs no net and opens no image, so `init` can ask what a file holds. A doubt is a failure, whose message names the
// key of [data] that settles it. `path` must outlive the table. Free the table also after a failure.
bool table_read(Table *table, const char *path, const TableRequest *request, Error *error);
// The same for the content of a file that is known to be a CSV table. Names with an ending are not looked for.
bool table_parse(Table *table, const char *path, const char *text, const TableRequest *request, Error *error);
// By the name's ending.
bool is_named_as_table(const char *path);
