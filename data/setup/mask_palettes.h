// Whether the classes of palette masks are their indices, as annotation tools write them, or what the palettes show,
// as after a program that shrinks files has ordered each palette anew.
#pragma once

#include "data/checks/mask_census.h"
#include "data/setup/mask_scheme.h"
#include "data/sources/source.h"

// `scheme` has its list, and the training set's palette unless this is that set.
bool mask_palettes_judge(const MaskScheme *scheme, const MaskCensus *census, Source *source, bool *by_index,
                         Error *error);
// Notes the palette of the training set.
bool mask_palettes_keep(MaskScheme *scheme, const MaskCensus *census, Error *error);
