// What the name of a folder or file says about the set in it.
#pragma once

typedef enum { SET_ROLE_NONE, SET_ROLE_TRAINING, SET_ROLE_VALIDATION, SET_ROLE_TEST, SET_ROLE_COUNT } SetRole;

// By a word in the name, as in `seg_train` and `val2017`, but not in `festival`.
SetRole set_role_of_name(const char *name);
