// A text file as people save it, line by line: UTF-8 or UTF-16, with LF, CRLF or CR. Other bytes pass as they are.
#pragma once

#include "base/bytes.h"
#include "base/error.h"

// Gets each line without its outer spaces and tabs, and may change it. Lines count from 1.
typedef bool LineVisitor(void *context, char *line, size_t number, Error *error);

// Stops at the first sign that the file is not text. `wanted` is for that message, and reads like "a list of images".
bool text_lines_read(const char *path, const char *wanted, LineVisitor *visit, void *context, Error *error);
// The same for all of the text at once, which is appended as it is, with a NUL. Refuses more than `limit` bytes.
bool text_read(const char *path, const char *wanted, size_t limit, Bytes *text, Error *error);
