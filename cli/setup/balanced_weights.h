// `class_weights = balanced`.
#pragma once

#include "trainer/session.h"

// Gives the losses of the built net their weights, from the training set or the checkpoint's count of it.
bool balanced_weights_fill_in(Session *session, DataUse use, Error *error);
