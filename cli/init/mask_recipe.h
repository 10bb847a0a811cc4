// The part of a Recipe that is chosen in another way for masks.
#pragma once

#include "cli/init/recipe.h"

// Fills in all but `test_share`, which it reads. `encoder` is NULL unless `base` is a classifier.
void mask_recipe_choose(const Facts *facts, const BaseNet *base, const Encoder *encoder, Recipe *recipe);
// What a class counts for in the cross-entropy: 1, unless it is rare.
double mask_recipe_class_weight(const Facts *facts, size_t label);
