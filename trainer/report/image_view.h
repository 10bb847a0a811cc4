// The part of a segmenter's test that shows image, truth and prediction side by side.
#pragma once

#include "trainer/judge/judged_images.h"
#include "trainer/report/pictures.h"

// Gives the view `worst` and `typical`, as in pictures.h. The second has none of the first's images.
void image_view_add(json_t *view, const JudgedImages *images, Data *data, bool bgr);
// Prints nothing if the view has neither.
void image_view_print(FILE *out, const json_t *view);
