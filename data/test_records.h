// Chosen test records, read again outside any loader.
#pragma once

#include "data/types.h"
#include "device/batch.h"

// For each place i of the batch, puts the record with numbers[i] there, as a test sees it but without its targets, and
// sets found[i]. A record that cannot be read is passed over in silence. Not for Leela chunks.
void data_put_test_records(Data *data, const uint64_t *numbers, const BatchLayout *layout, void *batch, bool *found);
