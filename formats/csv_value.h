// What a cell means, as spreadsheets and data frames write it.
#pragma once

#include "base/common.h"

// Reads a number whose decimal mark is `mark`, '.' or ','. The other of the two, a space or an apostrophe may part
// the thousands. False for anything else, such as a unit, and beyond 1e30.
bool csv_number(const char *cell, char mark, double *number);
// A whole number of up to 15 digits, also as 3.0 or 3,0, or TRUE or FALSE.
bool csv_whole_number(const char *cell, int64_t *number);
// A number with a sign or a short word beside it, such as 12%, $5, (7) or 3 kg.
bool csv_has_unit(const char *cell);
// 0 or 1 in any spelling, `yes` or `no` in English, German or French, or `x`. Also -1, which some sets write for no.
bool csv_flag(const char *cell, int *flag);
// Empty, NA or the like, or a spreadsheet's error such as #DIV/0!.
bool csv_is_missing(const char *cell);
