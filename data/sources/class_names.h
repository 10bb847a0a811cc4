// Class names in label order. As text, each ends with '\n'. Names are bytes, in whatever encoding.
#pragma once

#include "base/error.h"
#include "base/key_table.h"

enum { NO_CLASS = -1 };

// Zeroed, there are none.
typedef struct {
    char *text;
    size_t count;
    const char **names;
    char *strings; // the text, with a NUL for each '\n'
    KeyTable keys; // from the digests of the names, and of their short forms, to int32_t labels
} ClassNames;

// Replaces the content with a copy of `text`, which may be NULL. An empty line is a class without a name.
bool class_names_set(ClassNames *names, const char *text, Error *error);
void class_names_free(ClassNames *names);
// The first class of that name, or NO_CLASS. Failing that, `007` finds `7`, and `n01440764` finds `n01440764 tench`.
int32_t class_names_find(const ClassNames *names, const char *name);
// The value of a name of up to six digits after its zeros, or NO_CLASS.
int32_t class_name_value(const char *name);

// Replaces the content with the lines of a file.
bool class_names_read(const char *path, ClassNames *names, Error *error);
// Refuses what was read from `path` if a name is there twice, or if the file is of another kind.
bool class_names_check(const ClassNames *names, const char *path, Error *error);
