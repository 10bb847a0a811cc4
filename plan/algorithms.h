// The algorithm of each convolution pass in a program: which it may have, and which it gets.
#pragma once

#include "plan/choices.h"

// Forgets the algorithms, so that a trace has no workspaces.
void algorithms_clear(Program *program);
// For the program's micro-batch sizes: lists what each pass may use, and gives it the least workspace among those.
// `pinned` becomes false if a pass is not in `choices`.
bool algorithms_list(Program *program, ConvProblems *problems, bool deterministic, Choices *choices, bool *pinned,
                     Error *error);
// After a trace with the least workspaces: what each pass could have in an arena of `room` bytes.
void algorithms_set_budgets(Program *program, size_t room);
// Tells the problems how they are used, and which of their candidates the tuner should time.
void algorithms_ask_tuner(const Program *program);
// Gives each pass the best algorithm that fits its budget less `slack`, or else the one that needs least. Returns how
// many passes thereby lose one that is, or might be, faster.
size_t algorithms_choose(Program *program, size_t slack, bool deterministic);
// Adds what the passes have chosen to ConvProblem.chosen.
void algorithms_tell_choices(const Program *program);
// Warns of each `algorithm` key that no pass could honour.
void algorithms_warn_unknown(const Program *program);
