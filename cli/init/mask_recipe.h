// The Recipe of a segmenter.
#pragma once

#include "cli/init/recipe.h"

// `base` is NULL for a new net, and `encoder` unless the base is a classifier.
Recipe mask_recipe_choose(const Facts *facts, const BaseNet *base, const Encoder *encoder);
// What a class counts for in the cross-entropy: 1, unless it is rare.
double mask_recipe_class_weight(const Facts *facts, size_t label);
