// The algorithm of each convolution pass in a program: which it may have, and which it gets.
#pragma once

#include "plan/choices.h"

// Forgets the algorithms, so that a trace has no workspaces.
void sites_clear(Program *program);
// For the program's micro-batch sizes: lists what each pass may use, and gives it the least workspace among those.
// `pinned` becomes false if a pass is not in `choices`.
bool sites_list(Program *program, bool deterministic, Choices *choices, bool *pinned, Error *error);
// After a trace with the least workspaces: what each pass could have in an arena of `room` bytes.
void sites_set_budgets(Program *program, size_t room);
// Tells the problems how they are used, and which of their candidates the tuner should time.
void sites_ask_tuner(const Program *program);
// Gives each pass the best algorithm that fits its budget less `slack`, or else the one that needs least. Returns how
// many passes thereby lose one that is, or might be, faster.
size_t sites_choose(Program *program, size_t slack, bool deterministic);
// Adds what the passes have chosen to ConvProblem.chosen.
void sites_tell_choices(const Program *program);
// Warns of each `algorithm` key that no pass could honour.
void sites_warn_unknown(const Program *program);
