// The order of a step: micro-batch by micro-batch, forward through the layers and back.
#pragma once

#include "net/program.h"

// Walks through a micro-batch without the device, and measures the arena. Observers are metrics and outputs.
bool program_trace(Program *program, bool observers, Error *error);
