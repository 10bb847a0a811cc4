// `units = classes` and `filters = classes`.
#pragma once

#include "trainer/session.h"

// Whether the value of `units` or `filters` asks for the number of classes. Accepts NULL.
bool class_count_is_asked(const char *value);
// The last section of a flat config that has one of these keys, and in `key` which; or NULL.
const ConfigSection *last_sized_section(const Config *config, const char **key);

// Writes the number in place of the word, so that checkpoints hold it. Call it once the data is open with this request.
// Without `may_read`, the training set is not opened just to count its classes.
bool class_count_fill_in(Session *session, const DataRequest *request, bool may_read, Error *error);
