// Whether `label` is a mask, where the data alone does not say.
#pragma once

#include "trainer/session.h"

// Call it once the data is open with this request, and before the classes are counted. If the net is a segmenter, it
// sets `label_kind = mask` and makes the data deliver masks, for which it may open that again.
bool masks_choose(Session *session, const DataRequest *request, Error *error);
