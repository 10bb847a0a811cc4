// One number for each class. The net's classes are settled once, and each set's labels are mapped onto them.
#pragma once

#include "data/setup/state.h"

// Call it once the sets are open and have had their census. Fills in the names, each source's map and the note for
// checkpoints.
bool numbering_settle(Data *data, Error *error);
// Whether the checkpoint's run began in the first release, or its weights come from another program.
bool numbering_is_unrecorded(const DataRequest *request);
