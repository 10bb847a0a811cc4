// Which of the files in a folder are images, and the warning about the others.
#pragma once

#include "base/common.h"

typedef enum { FOUND_OTHER, FOUND_IMAGE, FOUND_UNREAD_IMAGE, FOUND_BROKEN_LINK } FoundKind;

// By the name's ending. A file without one is judged by its content, and only such a file is a FOUND_BROKEN_LINK.
// `endings` is the key of [data], or NULL.
FoundKind found_file_kind(const char *root, const char *name, const char *endings);
// The digest_bytes of the name without its ending. That of a converted copy is the same for a.jpg as for a.heic, and
// for a.heic.jpg it is the digest of all of a.heic.
uint64_t found_stem_key(const char *name);

enum { NAMED_FILES = 3 };

// Files that are left out, and the first few in byte order. Zeroed, there are none.
typedef struct {
    size_t count;
    char names[NAMED_FILES][256];
} Strays;

void strays_add(Strays *strays, const char *name);
// "a, b, c and more"; empty if there are none.
typedef struct {
    char text[NAMED_FILES * 258 + 16];
} StraysText;
StraysText strays_text(const Strays *strays);
// "PATH: left out 2 NOUNs WHY: a, b", unless there are none.
void strays_warn(const char *path, const Strays *strays, const char *noun, const char *why);
