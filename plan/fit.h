// Fits a program into a number of bytes. It gives up, in this order: keeping tensors that are cheap to compute again,
// algorithms with large workspaces, and the single pass. All is decided without the observers, which therefore cannot
// change a rounding.
#pragma once

#include "plan/choices.h"

typedef struct {
    size_t room;          // for the arena
    size_t comfort;       // more micro-batches are better than an arena above this, where they are enough
    size_t micro_batches; // 0 for the fewest that fit
    SplitBounds split;    // on that fewest
    bool deterministic;
    bool is_trial; // one of many sizes: the device need not list algorithms for it if its tensors alone do not fit
    Choices choices;
    ConvProblems *problems;

    // Results.
    bool fits;     // if not, Program.arena.bytes is the least that would
    bool pinned;   // all of `choices` apply
    bool squeezed; // the room, rather than the request or the choices, set the number of micro-batches
    size_t finer;  // if it does not fit: a number of micro-batches beyond split.most that would, or 0
    size_t losses; // passes that had to give up an algorithm
} Fit;

// Settles the micro-batches and what is computed again, for the least workspaces.
bool fit_micro_batches(Program *program, Fit *fit, Error *error);
// Once the tuner has run: settles the algorithms.
bool fit_algorithms(Program *program, Fit *fit, Error *error);
// Adds the observers, and gives every buffer its final place.
bool fit_observers(Program *program, Fit *fit, Error *error);
